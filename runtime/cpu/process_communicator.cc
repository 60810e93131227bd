// Processes only send each other bytes: a reduce-scatter is an all-to-all and a
// local reduction, and an all-reduce is that and an all-gather. A ring sends as
// many bytes. MPI's own reductions have no 16-bit floats and promise no order.

#include "shardwright/runtime/cpu/process_communicator.h"

#include "shardwright/runtime/cpu/host_memory.h"
#include "shardwright/runtime/cpu/reduce.h"
#include "shardwright/runtime/support/error.h"

#include <algorithm>

namespace shardwright::runtime {
namespace {

/// The most that a rank receives before it reduces, which bounds the scratch
/// memory.
constexpr int64_t kRoundBytes = int64_t{16} << 20;

/// Below this many elements, an all-reduce is one all-gather.
constexpr int64_t kSmallCount = 256;

/// One collective on one rank. A "part" is what goes to or comes from one peer.
class Call {
public:
  Call(Peers &peers, const Exchange &exchange, std::byte *scratch,
       double timeoutSeconds)
      : peers(peers), exchange(exchange), scratch(scratch),
        timeoutSeconds(timeoutSeconds), size(groupSize(exchange.group)),
        position(positionIn(exchange.group, peers.rank)),
        width(byteWidth(exchange.type)) {}

  Status run(const std::byte *input, std::byte *output) {
    int64_t bytes = exchange.count * width;
    switch (exchange.kind) {
    case CollectiveKind::AllReduce:
      return allReduce(input, output);
    case CollectiveKind::AllGather:
      return allGather(input, output, bytes);
    case CollectiveKind::ReduceScatter:
      return reduceScatter(input, output, bytes / size);
    case CollectiveKind::AllToAll:
      return allToAll(input, bytes / size, output, bytes / size);
    case CollectiveKind::Send:
    case CollectiveKind::Recv:
      return error("a {} is no collective", toString(exchange.kind));
    case CollectiveKind::Permute:
      break;
    }
    std::vector<Piece> pieces;
    if (std::optional<int64_t> source = permuteSource(exchange, peers.rank))
      pieces.push_back(Piece::from(*source, output, bytes));
    else
      std::fill_n(output, bytes, std::byte{0});
    if (std::optional<int64_t> target = permuteTarget(exchange, peers.rank))
      pieces.push_back(Piece::to(*target, input, bytes));
    return peers.move(Channel::Data, pieces, exchange, timeoutSeconds);
  }

  static int64_t scratchBytes(const Exchange &exchange) {
    int64_t size = groupSize(exchange.group);
    return std::max(kRoundBytes, size * std::max(size, kSmallCount) *
                                     byteWidth(exchange.type));
  }

private:
  /// The peers' parts lie `inputStride` apart in the input, and arrive one
  /// after another in the output.
  Status allToAll(const std::byte *input, int64_t inputStride,
                  std::byte *output, int64_t part) {
    std::vector<Piece> pieces;
    for (int64_t turn = 0; turn < size; ++turn) {
      // Each rank starts with another peer, so that none gets all at once.
      int64_t other = (position + turn) % size;
      int64_t peer = rankAt(exchange.group, peers.rank, other);
      pieces.push_back(Piece::from(peer, output + other * part, part));
      pieces.push_back(Piece::to(peer, input + other * inputStride, part));
    }
    return peers.move(Channel::Data, pieces, exchange, timeoutSeconds);
  }

  Status allGather(const std::byte *input, std::byte *output, int64_t part) {
    return allToAll(input, /*inputStride=*/0, output, part);
  }

  /// Reduces the peers' parts, which lie one after another in the scratch.
  void reduceParts(std::byte *output, int64_t part) const {
    std::vector<const std::byte *> inputs(size);
    for (int64_t peer = 0; peer < size; ++peer)
      inputs[peer] = scratch + peer * part;
    reduceElements(exchange.reduction, exchange.type, inputs, {&output, 1}, 0,
                   part / width);
  }

  Status reduceScatter(const std::byte *input, std::byte *output,
                       int64_t part) {
    int64_t most = std::max<int64_t>(kRoundBytes / size / width, 1) * width;
    for (int64_t done = 0; done < part; done += most) {
      int64_t bytes = std::min(most, part - done);
      SW_TRY(allToAll(input + done, part, scratch, bytes));
      reduceParts(output + done, bytes);
    }
    return {};
  }

  Status allReduce(const std::byte *input, std::byte *output) {
    int64_t part =
        exchange.count < kSmallCount ? 0 : exchange.count / size * width;
    std::byte *own = output + position * part;
    SW_TRY(reduceScatter(input, own, part));
    SW_TRY(allGather(own, output, part));

    int64_t done = size * part, rest = exchange.count * width - done;
    SW_TRY(allGather(input + done, scratch, rest));
    reduceParts(output + done, rest);
    return {};
  }

  Peers &peers;
  const Exchange &exchange;
  std::byte *scratch;
  double timeoutSeconds;
  int64_t size, position, width;
};

class ProcessCommunicator final : public Communicator {
public:
  ProcessCommunicator(Peers &peers, double timeoutSeconds)
      : peers(peers), timeoutSeconds(timeoutSeconds) {}

  Status prepare(const Exchange &exchange) override {
    SW_TRY(peers.failure());
    return scratch.reserve(Call::scratchBytes(exchange));
  }

  Status run(const Exchange &exchange, const void *input, void *output,
             Stream) override {
    SW_TRY(peers.failure());
    return Call(peers, exchange, scratch.data(), timeoutSeconds)
        .run(static_cast<const std::byte *>(input),
             static_cast<std::byte *>(output));
  }

  Status transfer(std::span<const Parcel> parcels, Stream) override {
    std::vector<Piece> pieces;
    for (const Parcel &parcel : parcels) {
      const Exchange &message = *parcel.exchange;
      pieces.push_back({rankAt(message.group, peers.rank, message.peer),
                        parcel.isSend(), parcel.data, parcel.bytes()});
    }
    return peers.move(Channel::Data, pieces, *parcels.back().exchange,
                      timeoutSeconds);
  }

  Status finish() override { return peers.failure(); }

  /// A process has one rank, so only that rank's own thread has cause to abort.
  void abort(const Status &reason) override { peers.announceFailure(reason); }

  Status recover() override { return peers.failure(); }

private:
  Peers &peers;
  double timeoutSeconds;
  HostScratch scratch;
};

} // namespace

std::unique_ptr<Communicator> createProcessCommunicator(Peers &peers,
                                                        double timeoutSeconds) {
  return std::make_unique<ProcessCommunicator>(peers, timeoutSeconds);
}

} // namespace shardwright::runtime
