#ifndef SHARDWRIGHT_TESTS_SIMULATED_CUDA_KERNEL_MEMORY_H
#define SHARDWRIGHT_TESTS_SIMULATED_CUDA_KERNEL_MEMORY_H

#include "shardwright/tests/simulated_cuda/banks.h"
#include "shardwright/tests/simulated_cuda/memory.h"
#include "shardwright/tests/simulated_cuda/module.h"

namespace shardwright::simulator {

/// Checks each access of one launch to global and shared memory: that it is in
/// bounds, reads only what was written, and races with no other thread.
///
/// Time is counted in phases: a block from its start or a barrier up to its
/// next barrier. Two accesses are ordered if one thread made both, or if they
/// are in different phases of one block. So a race is found whatever order the
/// threads were run in.
class KernelMemory {
public:
  KernelMemory(const Function &function, const std::vector<Word> &arguments,
               size_t threads, size_t dynamicSharedBytes, Footprint &footprint);

  void beginBlock();
  void passBarrier();
  void access(unsigned thread, const void *address, size_t size,
              AccessKind kind);

  /// Until its thread waits for it, a copy's target counts as unwritten.
  void startCopy(unsigned thread, unsigned to, const void *from, size_t bytes);
  void awaitCopies(unsigned thread);

  /// The tensor cores see a write to shared memory if its thread has passed a
  /// fence, and then a barrier.
  void fenceWrites(unsigned thread) { hasUnfencedWrites[thread] = false; }
  uint16_t readForProduct(unsigned thread, size_t offset);

  BankCounter banks;

private:
  struct Copy {
    unsigned to;
    std::array<char, 16> data;
  };

  void accessShared(unsigned thread, size_t offset, size_t size,
                    AccessKind kind);
  /// `start` is the first phase in which the bytes had their present meaning.
  void checkRaces(ByteHistory *bytes, size_t size, unsigned thread,
                  AccessKind kind, uint64_t start) const;

  static inline uint64_t phase = 0;
  uint64_t launchStart = phase + 1;
  uint64_t blockStart = 0;

  std::vector<Span *> buffers;
  const ModuleEntry &module;
  std::vector<ByteHistory> shared;
  size_t dynamicSharedBytes;
  std::vector<std::vector<Copy>> copies;
  std::vector<bool> hasUnfencedWrites;
  bool wereWritesFenced = true;
};

} // namespace shardwright::simulator

#endif // SHARDWRIGHT_TESTS_SIMULATED_CUDA_KERNEL_MEMORY_H
