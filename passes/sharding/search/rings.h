#ifndef SHARDWRIGHT_PASSES_SHARDING_SEARCH_RINGS_H
#define SHARDWRIGHT_PASSES_SHARDING_SEARCH_RINGS_H

// What the search for a strategy needs to know of a rule's `ring` clause.
//
// Take attention with 2 key heads, and a sequence that is split over the 8
// devices of "x". All of "x" may stay on the queries, and the keys then go
// round all 8. Or the heads take "x":(4)2 by an all-to-all, which leaves a ring
// of 4. With 8 heads they could take all of "x", and there would be no ring.

#include "shardwright/passes/common/cost/cost_model.h"
#include "shardwright/passes/sharding/layouts/layout.h"
#include "shardwright/rules/projection.h"

namespace shardwright::spmd {

/// Whether `axes`, which split the ring's leader, can be a ring.
bool formsRing(const Mesh &mesh, llvm::ArrayRef<Axis> axes);

/// Adds each way for the ring's relief to take minor axes of its leader evenly.
/// `options` has the splits that each factor may take.
void offerLeadersAxes(const Mesh &mesh, const OpRule &rule,
                      llvm::MutableArrayRef<llvm::SmallVector<Axes>> options);

/// Whether `factors` split the leader over an axis that they gather `operand`
/// over, which lies in `layout` and could travel instead.
bool gathersTraveller(const OpRule &rule, const FactorAxes &factors,
                      unsigned operand, const Layout &layout);

/// Whether two layouts of a tensor differ in the ring's leader or traveller.
bool changesRing(const OpRule &rule, unsigned tensor, const Layout &before,
                 const Layout &after);

/// The time for which the op itself sends one of its tensors.
double getRingSeconds(const CostModel &costs, const OpRule &rule,
                      const FactorAxes &factors, unsigned tensor,
                      const Layout &layout);

} // namespace shardwright::spmd

#endif // SHARDWRIGHT_PASSES_SHARDING_SEARCH_RINGS_H
