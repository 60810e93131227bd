#ifndef SHARDWRIGHT_RUNTIME_EXECUTOR_COLLECTIVE_LOG_H
#define SHARDWRIGHT_RUNTIME_EXECUTOR_COLLECTIVE_LOG_H

#include "shardwright/runtime/device/communicator.h"
#include "shardwright/runtime/support/json.h"

#include <cstdio>
#include <memory>

namespace shardwright::runtime {

/// A file with a JSON line for each exchange of the schedule that a rank hands
/// to its communicator. Ranks may write at the same time.
class CollectiveLog {
public:
  /// What the file holds stays there until `clear`.
  static Result<std::unique_ptr<CollectiveLog>> create(const std::string &path);

  void clear();

  Status write(int64_t call, int64_t rank, const Exchange &exchange);
  /// Its counts are those of `messages`: what leaves the rank, and what comes.
  Status write(int64_t call, int64_t rank, const RaggedAllToAll &exchange,
               std::span<const Parcel> messages);

private:
  Status append(const Json &entry);

  struct Close {
    void operator()(std::FILE *file) const { std::fclose(file); }
  };

  std::string path;
  std::unique_ptr<std::FILE, Close> file;
};

} // namespace shardwright::runtime

#endif // SHARDWRIGHT_RUNTIME_EXECUTOR_COLLECTIVE_LOG_H
