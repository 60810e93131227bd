#include "shardwright/runtime/executor/ragged_exchange.h"

#include "shardwright/runtime/support/error.h"

#include <algorithm>

namespace shardwright::runtime {
namespace {

Exchange describeAnnouncement(const RaggedAllToAll &step) {
  return {.kind = CollectiveKind::AllToAll,
          .type = ElementType::I32,
          .count = groupSize(step.group) * step.runs,
          .group = step.group,
          .location = step.location};
}

/// The first row of each run, in the order of `lengths`.
Result<std::vector<int64_t>> findStarts(std::span<const int32_t> lengths,
                                        int64_t runs, bool byPosition,
                                        int64_t room) {
  std::vector<int64_t> starts(lengths.size());
  int64_t positions = std::ssize(lengths) / runs, end = 0;
  for (int64_t i = 0; i < std::ssize(lengths); ++i) {
    int64_t run = byPosition ? i : i % positions * runs + i / positions;
    if (lengths[run] < 0)
      return error("a run cannot have {} rows", lengths[run]);
    starts[run] = std::exchange(end, end + lengths[run]);
  }
  if (end > room)
    return error("the runs have {} rows, but there is room for {}", end, room);
  return starts;
}

} // namespace

Status RaggedExchanges::load(const RaggedAllToAll &step) {
  const Exchange &announcement = announcements[&step] =
      describeAnnouncement(step);
  int64_t bytes = announcement.count * byteWidth(announcement.type);
  if (bytes <= reserved)
    return {};
  SW_TRY_ASSIGN(announced, rank.device->allocate(bytes));
  SW_TRY_ASSIGN(downloaded, rank.device->allocateHost(3 * bytes));
  reserved = bytes;
  return {};
}

Status RaggedExchanges::prepare(const RaggedAllToAll &step) const {
  return rank.communicator->prepare(describeAnnouncement(step));
}

Status RaggedExchanges::read(const RaggedAllToAll &step, const Buffers &buffers,
                             const Communicate &communicate) {
  const Exchange &announcement = announcements.at(&step);
  SW_TRY(communicate(announcement, buffers.sent, announced->data()));
  int64_t count = announcement.count;
  auto *host = reinterpret_cast<int32_t *>(downloaded->data());
  const std::byte *sources[] = {buffers.sent, buffers.received,
                                announced->data()};
  for (int64_t i = 0; i < std::ssize(sources); ++i)
    SW_TRY(rank.device->queueDownload(host + i * count, sources[i],
                                      count * byteWidth(announcement.type)));
  Status arrived = rank.device->awaitDownload([] { return false; });
  SW_TRY(rank.communicator->failure());
  SW_TRY(arrived);

  std::span expected(host + count, count), coming(host + 2 * count, count);
  if (auto [own, other] = std::ranges::mismatch(expected, coming);
      own != expected.end())
    return error(
        "{}: rank {} sends {} rows to rank {}, which expects {}",
        toString(step),
        rankAt(step.group, rank.index, (own - expected.begin()) / step.runs),
        *other, rank.index, *own);
  lengths[buffers.sent].assign(host, host + count);
  lengths[buffers.received].assign(expected.begin(), expected.end());
  return {};
}

Result<std::span<const Parcel>>
RaggedExchanges::start(const RaggedAllToAll &step, const Buffers &buffers,
                       const Communicate &communicate) {
  const Lengths &sent = lengths[buffers.sent];
  const Lengths &received = lengths[buffers.received];
  int64_t count = announcements.at(&step).count;
  if (!step.known || std::ssize(sent) != count || std::ssize(received) != count)
    SW_TRY(read(step, buffers, communicate));
  auto sources = findStarts(sent, step.runs, !step.back, step.inputRows);
  auto targets = findStarts(received, step.runs, step.back, step.outputRows);
  for (const Status &status : {sources.status(), targets.status()})
    if (!status.ok())
      return status.within(toString(step));

  int64_t rowBytes = step.width * byteWidth(step.type);
  messages.resize(std::max<size_t>(messages.size(), 2 * count));
  parcels.clear();
  auto add = [&](CollectiveKind kind, int64_t peer, std::byte *data,
                 int64_t rows) {
    if (rows == 0)
      return;
    Exchange &message = messages[parcels.size()];
    message = announcements.at(&step);
    message.kind = kind;
    message.type = step.type;
    message.count = rows * step.width;
    message.peer = peer;
    parcels.push_back({&message, data});
  };
  int64_t own = positionIn(step.group, rank.index);
  for (int64_t turn = 0; turn < count; ++turn) {
    // Each rank starts with another peer, so that none gets all at once.
    int64_t run = (own * step.runs + turn) % count, peer = run / step.runs;
    std::byte *source = buffers.input + (*sources)[run] * rowBytes;
    std::byte *target = buffers.output + (*targets)[run] * rowBytes;
    if (peer != own) {
      add(CollectiveKind::Recv, peer, target, received[run]);
      add(CollectiveKind::Send, peer, source, sent[run]);
    } else if (int64_t rows = std::min(sent[run], received[run]); rows > 0) {
      SW_TRY(rank.device->copy(target, source, rows * rowBytes));
    }
  }
  return std::span<const Parcel>(parcels);
}

} // namespace shardwright::runtime
