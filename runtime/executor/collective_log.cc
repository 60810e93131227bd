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

Status CollectiveLog::write(int64_t call, int64_t rank,
                            const Exchange &exchange) {
  Json axes = Json::array(), members = Json::array();
  for (const AxisRef &axis : exchange.group)
    axes.push(axis.name);
  for (int64_t position = 0; position < groupSize(exchange.group); ++position)
    members.push(rankAt(exchange.group, rank, position));
  Json entry = Json::object({{"call", call},
                             {"rank", rank},
                             {"kind", toString(exchange.kind)},
                             {"type", toString(exchange.type)},
                             {"element_bytes", byteWidth(exchange.type)},
                             {"input_count", exchange.count},
                             {"output_count", exchange.outputCount()},
                             {"axes", axes},
                             {"group", members},
                             {"location", exchange.location}});
  if (exchange.kind == CollectiveKind::Permute) {
    if (std::optional<int64_t> source = permuteSource(exchange, rank))
      entry.set("source", *source);
    if (std::optional<int64_t> target = permuteTarget(exchange, rank))
      entry.set("target", *target);
  }
  if (exchange.kind == CollectiveKind::Send ||
      exchange.kind == CollectiveKind::Recv)
    entry.set("peer", rankAt(exchange.group, rank, exchange.peer));

  // One call of fputs is atomic among threads.
  if (std::fputs((entry.dump() + "\n").c_str(), file.get()) < 0 ||
      std::fflush(file.get()) != 0)
    return systemError(text("cannot write '{}'", path));
  return {};
}

} // namespace shardwright::runtime
