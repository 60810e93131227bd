#include "shardwright/runtime/executor/collective_log.h"

#include "shardwright/runtime/support/error.h"
#include "shardwright/runtime/support/json.h"

#include <unistd.h>

namespace shardwright::runtime {

Result<std::unique_ptr<CollectiveLog>>
CollectiveLog::create(const std::string &path) {
  auto log = std::make_unique<CollectiveLog>();
  log->path = path;
  log->file.reset(std::fopen(path.c_str(), "ae"));
  if (!log->file)
    return systemError(text("cannot write '{}'", path));
  return log;
}

void CollectiveLog::clear() {
  // It fails for a pipe or a device, which has nothing to clear.
  std::ignore = ftruncate(fileno(file.get()), 0);
}

static Json describe(int64_t call, int64_t rank, std::string_view kind,
                     const auto &exchange, int64_t input, int64_t output) {
  Json axes = Json::array(), members = Json::array();
  for (const AxisRef &axis : exchange.group)
    axes.push(axis.name);
  for (int64_t position = 0; position < groupSize(exchange.group); ++position)
    members.push(rankAt(exchange.group, rank, position));
  return Json::object({{"call", call},
                       {"rank", rank},
                       {"kind", kind},
                       {"type", toString(exchange.type)},
                       {"element_bytes", byteWidth(exchange.type)},
                       {"input_count", input},
                       {"output_count", output},
                       {"axes", axes},
                       {"group", members},
                       {"location", exchange.location}});
}

Status CollectiveLog::write(int64_t call, int64_t rank,
                            const Exchange &exchange) {
  Json entry = describe(call, rank, toString(exchange.kind), exchange,
                        exchange.count, exchange.outputCount());
  if (exchange.kind == CollectiveKind::Permute) {
    if (std::optional<int64_t> source = permuteSource(exchange, rank))
      entry.set("source", *source);
    if (std::optional<int64_t> target = permuteTarget(exchange, rank))
      entry.set("target", *target);
  }
  if (exchange.kind == CollectiveKind::Send ||
      exchange.kind == CollectiveKind::Recv)
    entry.set("peer", rankAt(exchange.group, rank, exchange.peer));
  return append(entry);
}

Status CollectiveLog::write(int64_t call, int64_t rank,
                            const RaggedAllToAll &exchange,
                            std::span<const Parcel> messages) {
  int64_t sent = 0, received = 0;
  for (const Parcel &message : messages)
    (message.isSend() ? sent : received) += message.exchange->count;
  return append(
      describe(call, rank, "ragged_all_to_all", exchange, sent, received));
}

Status CollectiveLog::append(const Json &entry) {
  // One call of fputs is atomic among threads.
  if (std::fputs((entry.dump() + "\n").c_str(), file.get()) < 0 ||
      std::fflush(file.get()) != 0)
    return systemError(text("cannot write '{}'", path));
  return {};
}

} // namespace shardwright::runtime
