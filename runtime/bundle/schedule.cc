#include "shardwright/runtime/bundle/schedule.h"

namespace shardwright::runtime {

int64_t Exchange::outputCount() const {
  if (kind == CollectiveKind::AllGather)
    return count * groupSize(group);
  if (kind == CollectiveKind::ReduceScatter)
    return count / groupSize(group);
  return count;
}

std::string_view toString(CollectiveKind kind) {
  constexpr std::array kNames = {"all_reduce", "all_gather", "reduce_scatter",
                                 "all_to_all", "permute"};
  return kNames[static_cast<size_t>(kind)];
}

std::string_view toString(Reduction reduction) {
  constexpr std::array kNames = {"sum", "max", "min"};
  return kNames[static_cast<size_t>(reduction)];
}

std::string toString(const Exchange &exchange) {
  std::string text = std::string(toString(exchange.kind)) + " over " +
                     toString(exchange.group);
  return exchange.location.empty() ? text : text + " at " + exchange.location;
}

int64_t permuteSource(const Exchange &exchange, int64_t rank) {
  return rankAt(exchange.sourceGroup, rank, positionIn(exchange.group, rank));
}

int64_t permuteTarget(const Exchange &exchange, int64_t rank) {
  return rankAt(exchange.group, rank, positionIn(exchange.sourceGroup, rank));
}

} // namespace shardwright::runtime
