#ifndef SHARDWRIGHT_PASSES_SHARDING_SEARCH_SCORE_H
#define SHARDWRIGHT_PASSES_SHARDING_SEARCH_SCORE_H

#include <cmath>
#include <cstdint>
#include <tuple>

namespace shardwright::spmd {

/// What a candidate for an op's split is judged by, most important first.
struct Score {
  size_t deferredAxes = 0;
  int64_t productDevices = 0;
  /// The tensors that would leave their place on the op's route.
  int leavesRoute = 0;
  /// Each device gets all of an operand that could go round a ring.
  bool gathersTraveller = false;
  /// A weight of tensor parallelism would be gathered.
  bool gathersWeight = false;
  double seconds = 0;
  int collectives = 0;
  /// It passes a partial value on, and nothing suggests reducing it here.
  bool delaysReduction = false;
  double elements = 0;

  bool beats(const Score &other) const {
    if (deferredAxes != other.deferredAxes)
      return deferredAxes > other.deferredAxes;
    if (productDevices != other.productDevices)
      return productDevices > other.productDevices;
    if (leavesRoute != other.leavesRoute)
      return leavesRoute < other.leavesRoute;
    if (gathersTraveller != other.gathersTraveller)
      return !gathersTraveller;
    if (gathersWeight != other.gathersWeight)
      return !gathersWeight;
    if (std::abs(seconds - other.seconds) > 1e-9 * (seconds + other.seconds))
      return seconds < other.seconds;
    return std::tuple(collectives, !delaysReduction, elements) <
           std::tuple(other.collectives, !other.delaysReduction,
                      other.elements);
  }
};

} // namespace shardwright::spmd

#endif // SHARDWRIGHT_PASSES_SHARDING_SEARCH_SCORE_H
