#ifndef SHARDWRIGHT_PASSES_SHARDING_SEARCH_HELD_WEIGHTS_H
#define SHARDWRIGHT_PASSES_SHARDING_SEARCH_HELD_WEIGHTS_H

// What the search for a strategy needs to know of weights under microbatches.
//
// Take a weight that is split over "model", and activations whose sequence is
// too. Gathering the weight once, before the loop over microbatches, sends less
// than moving the activations in each of many turns. But every device would
// then hold the whole weight and its whole gradient throughout the step, which
// the split was meant to prevent. So such a gather is priced as if each
// microbatch repeated it. That does not hold for the axes of the batch or of
// FSDP, over which weights are split in order to be gathered.

#include "shardwright/passes/common/cost/cost_model.h"
#include "shardwright/passes/sharding/layouts/layout.h"

namespace shardwright::spmd {

/// The time that each further microbatch adds for a weight, or its gradient,
/// that lies in `stored` and that an op has in `used`. Weights may be gathered
/// freely over the axes `exempt`.
double getHoldingSeconds(const CostModel &costs, mlir::RankedTensorType type,
                         const Layout &stored, const Layout &used,
                         llvm::ArrayRef<Axis> exempt);

} // namespace shardwright::spmd

#endif // SHARDWRIGHT_PASSES_SHARDING_SEARCH_HELD_WEIGHTS_H
