#include "shardwright/passes/sharding/search/weights.h"

using namespace mlir;

namespace shardwright::spmd {

/// Whether an operand or result that is no weight has `axis` on `factors`.
static bool splitsActivation(const StrategyQuery &query,
                             const DimFactors &factors, Axis axis) {
  for (auto [state, described] :
       llvm::zip(query.tensors, query.rule->tensors)) {
    const Layout *layout =
        state.available.empty() ? state.planned : state.available.front();
    if (!layout || state.fromParameters || state.free)
      continue;
    for (auto [dim, axes] : llvm::zip(described.dims, layout->dims))
      if (dim == factors && llvm::is_contained(axes, axis))
        return true;
  }
  return false;
}

bool gathersWeight(const StrategyQuery &query, unsigned tensor,
                   const Layout &layout, ArrayRef<Axis> fsdp) {
  const TensorState &weight = query.tensors[tensor];
  if (!weight.fromParameters || weight.available.empty() ||
      !query.rule->isProduct())
    return false;
  for (auto [dim, axes] : llvm::zip(query.rule->tensors[tensor].dims,
                                    weight.available.front()->dims))
    for (Axis axis : axes)
      if (!layout.splitsOver(axis) && !overlapsAny(axis, fsdp) &&
          splitsActivation(query, dim, axis))
        return true;
  return false;
}

} // namespace shardwright::spmd
