// Cuts the layers into stages, and chooses which of them to recompute.

#ifndef SHARDWRIGHT_PASSES_SHARDING_PLANNER_STACKING_H
#define SHARDWRIGHT_PASSES_SHARDING_PLANNER_STACKING_H

#include "shardwright/passes/sharding/planner/forecast.h"

namespace shardwright::spmd::planner {

/// The stacking whose slowest stage is fastest, of those within `limits`, if
/// any is. `forecast` has run on `spread`.
std::optional<Stacking> stackLayers(const Forecast &forecast,
                                    const Spread &spread,
                                    const Freedom &freedom,
                                    const Limits &limits);

/// No stacking takes less time, or less memory, than these.
double getLeastSeconds(const Forecast &forecast, const Spread &spread);
double getLeastBytes(const Forecast &forecast, const Spread &spread,
                     const Freedom &freedom);

} // namespace shardwright::spmd::planner

#endif // SHARDWRIGHT_PASSES_SHARDING_PLANNER_STACKING_H
