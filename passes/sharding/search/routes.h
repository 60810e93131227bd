#ifndef SHARDWRIGHT_PASSES_SHARDING_SEARCH_ROUTES_H
#define SHARDWRIGHT_PASSES_SHARDING_SEARCH_ROUTES_H

// What the search for a strategy needs to know of a rule's `route` clause.
//
//   x(t h), w(e i h), ids(t k) -> y(t k i)   route t k = e
//
// Each of the rows (t, k) is computed where its expert e lies. If "data" splits
// both t and e, the op sends rows between those devices, and x, w and y all
// stay as they are. If it splits only e, each device has all rows and computes
// those of its own experts. A result that sums over k is then partial, and one
// that has every row, like y, is completed by the op.
//
// A tensor such as y costs nothing here. It is usually the next such op's
// operand, and the two ops' owner can then leave it where it was computed.

#include "shardwright/passes/common/cost/cost_model.h"
#include "shardwright/passes/sharding/layouts/layout.h"
#include "shardwright/rules/projection.h"

namespace shardwright::spmd {

/// Whether `part` is `axis`, or one of its sub-axes.
inline bool contains(Axis axis, Axis part) {
  return axis.index == part.index && part.preSize % axis.preSize == 0 &&
         axis.preSize * axis.size % (part.preSize * part.size) == 0;
}

/// Whether two factors are the ends of a route, and the destination's axis is
/// the other's or a sub-axis of it.
bool formsRoute(const OpRule &rule, unsigned first, Axis firstAxis,
                unsigned second, Axis secondAxis);

/// The axes of `factor` over which a result that lacks it is partial: all but
/// those over which the op sums it on its route.
Axes getAxesOffRoute(const OpRule &rule, const FactorAxes &factors,
                     unsigned result, unsigned factor);

/// The number of devices among which `factors` share the op's work.
int64_t countDevices(const OpRule &rule, const FactorAxes &factors);

/// Whether going from one layout to the other takes a tensor away from its
/// destinations, or moves the rows of one that is computed there.
bool changesRoute(const OpRule &rule, unsigned tensor, const Layout &before,
                  const Layout &after);

/// The time for which the op itself sends one of its tensors, if every
/// destination is chosen equally often.
double getRouteSeconds(const CostModel &costs, const OpRule &rule,
                       const FactorAxes &factors, unsigned tensor,
                       const Layout &layout);

} // namespace shardwright::spmd

#endif // SHARDWRIGHT_PASSES_SHARDING_SEARCH_ROUTES_H
