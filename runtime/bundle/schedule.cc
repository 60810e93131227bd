#include "shardwright/runtime/bundle/schedule.h"

#include "shardwright/runtime/support/error.h"

#include <algorithm>

namespace shardwright::runtime {

int64_t Exchange::outputCount() const {
  if (kind == CollectiveKind::AllGather)
    return count * groupSize(group);
  if (kind == CollectiveKind::ReduceScatter)
    return count / groupSize(group);
  return count;
}

bool isDeviceGuard(const Step &step) {
  const auto *guard = std::get_if<Guard>(&step.action);
  return guard && guard->onDevice;
}

std::string_view toString(CollectiveKind kind) {
  constexpr std::array kNames = {"all_reduce", "all_gather", "reduce_scatter",
                                 "all_to_all", "permute",    "send",
                                 "recv"};
  return kNames[static_cast<size_t>(kind)];
}

std::string_view toString(Reduction reduction) {
  constexpr std::array kNames = {"sum", "max", "min"};
  return kNames[static_cast<size_t>(reduction)];
}

std::string toString(const Exchange &exchange) {
  std::string group = toString(exchange.group);
  std::string name = text("{} over {}", toString(exchange.kind), group);
  if (exchange.kind == CollectiveKind::Send)
    name = text("send to {}={}", group, exchange.peer);
  if (exchange.kind == CollectiveKind::Recv)
    name = text("recv from {}={}", group, exchange.peer);
  return exchange.location.empty() ? name : name + " at " + exchange.location;
}

std::string toString(const RaggedAllToAll &exchange) {
  std::string name = "ragged_all_to_all over " + toString(exchange.group);
  return exchange.location.empty() ? name : name + " at " + exchange.location;
}

Status checkEnds(const Exchange &send, const Exchange &receive) {
  if (send.type == receive.type && send.count == receive.count)
    return {};
  return error("{} has {} elements of {}, but meets {}, which expects {} of {}",
               toString(send), send.count, toString(send.type),
               toString(receive), receive.count, toString(receive.type));
}

std::optional<int64_t> permuteSource(const Exchange &exchange, int64_t rank) {
  int64_t position = positionIn(exchange.group, rank);
  if (!exchange.sources.empty())
    position = exchange.sources[position];
  if (position < 0)
    return std::nullopt;
  return rankAt(exchange.sourceGroup, rank, position);
}

std::optional<int64_t> permuteTarget(const Exchange &exchange, int64_t rank) {
  int64_t position = positionIn(exchange.sourceGroup, rank);
  if (const std::vector<int64_t> &sources = exchange.sources;
      !sources.empty()) {
    auto found = std::ranges::find(sources, position);
    if (found == sources.end())
      return std::nullopt;
    position = found - sources.begin();
  }
  return rankAt(exchange.group, rank, position);
}

} // namespace shardwright::runtime
