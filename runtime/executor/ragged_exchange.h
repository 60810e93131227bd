#ifndef SHARDWRIGHT_RUNTIME_EXECUTOR_RAGGED_EXCHANGE_H
#define SHARDWRIGHT_RUNTIME_EXECUTOR_RAGGED_EXCHANGE_H

#include "shardwright/runtime/device/backend.h"

#include <map>

namespace shardwright::runtime {

/// Turns one rank's ragged all-to-alls into sends and receives.
///
/// A send whose receive has another length would corrupt or stall the later
/// traffic. So whenever the host reads lengths, the ranks first tell each other
/// what they will send, and each compares that with what it expects.
class RaggedExchanges {
public:
  struct Buffers {
    std::byte *input, *output;
    const std::byte *sent, *received;
  };
  /// Queues an exchange that the Compute stream waits for.
  using Communicate =
      std::function<Status(const Exchange &, const void *input, void *output)>;

  explicit RaggedExchanges(const Rank &rank) : rank(rank) {}

  /// Takes the memory that `step` needs. The step outlives this object.
  Status load(const RaggedAllToAll &step);

  /// As `Communicator::prepare`.
  Status prepare(const RaggedAllToAll &step) const;

  /// Queues the copies of the runs that the rank sends to itself, and gives the
  /// messages for the others, which stay valid until the next call. Unless the
  /// lengths are known, it waits for the Compute stream, once.
  Result<std::span<const Parcel>> start(const RaggedAllToAll &step,
                                        const Buffers &buffers,
                                        const Communicate &communicate);

private:
  using Lengths = std::vector<int32_t>;

  Status read(const RaggedAllToAll &step, const Buffers &buffers,
              const Communicate &communicate);

  const Rank &rank;
  /// The exchange of each step's lengths.
  std::map<const RaggedAllToAll *, Exchange> announcements;
  /// The most bytes of lengths; room for them on the device, and for three
  /// times as many on the host.
  int64_t reserved = 0;
  std::unique_ptr<Allocation> announced, downloaded;
  /// What was last read from each address. Microbatches that are in flight
  /// together have their lengths at different ones.
  std::map<const std::byte *, Lengths> lengths;
  std::vector<Exchange> messages;
  std::vector<Parcel> parcels;
};

} // namespace shardwright::runtime

#endif // SHARDWRIGHT_RUNTIME_EXECUTOR_RAGGED_EXCHANGE_H
