#ifndef SHARDWRIGHT_PASSES_CODEGEN_SCHEDULE_STORAGE_H
#define SHARDWRIGHT_PASSES_CODEGEN_SCHEDULE_STORAGE_H

#include "shardwright/passes/codegen/schedule/lifetimes.h"

#include <map>

namespace shardwright::schedule {

/// Decides which lifetimes share a buffer, as a register allocator coalesces
/// moves: first the ties, then both ends of each transfer, and last a kernel's
/// output and an input, each unless two lifetimes would then overlap.
class Storage {
public:
  explicit Storage(const Lifetimes &lifetimes);

  /// The lifetime that stands for all that share a buffer with `id`. If one of
  /// them has a home, it is that one.
  LifetimeId getOwner(LifetimeId id) const {
    return buffers[bufferOf[id]].owner;
  }

  /// The first and last time at which the buffer of `id` holds anything.
  std::pair<int64_t, int64_t> getSpan(LifetimeId id) const;

private:
  struct Buffer {
    LifetimeId owner;
    /// By the time at which they begin.
    std::map<int64_t, LifetimeId> lifetimes;
    bool avoidsArguments = false;
  };

  bool canFollow(LifetimeId earlier, LifetimeId later) const;
  bool canMerge(LifetimeId a, LifetimeId b) const;
  void merge(LifetimeId a, LifetimeId b);
  void joinRings(const PipelinedLoop &loop);

  llvm::ArrayRef<Lifetime> all;
  std::vector<Buffer> buffers;
  std::vector<unsigned> bufferOf;
};

} // namespace shardwright::schedule

#endif
