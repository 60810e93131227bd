#include "shardwright/passes/sharding/search/neighbours.h"

#include "shardwright/passes/common/cost/halo_plan.h"

using namespace mlir;

namespace shardwright::spmd {

NeighbourCost getNeighbourCost(const CostModel &costs, const OpRule &rule,
                               unsigned tensor, const Layout &layout) {
  const TensorFactors &described = rule.tensors[tensor];
  NeighbourCost cost;
  for (auto [dim, factors, axes] :
       llvm::enumerate(described.dims, layout.dims)) {
    if (axes.empty() || factors.size() != 1)
      continue;
    const Factor &factor = rule.factors[factors.front()];
    const Window *window = described.findWindow(dim);
    bool carries = factor.scan != Scan::None && tensor >= rule.numOperands;
    if (factor.kind == FactorKind::Expand || (!window && !carries))
      continue;
    int64_t size = described.type.getDimSize(dim);
    double rowBytes =
        layout.getLocalElements(described.type.getShape()) /
        static_cast<double>(std::max<int64_t>(getChunkSize(size, axes), 1)) *
        static_cast<double>(getElementBytes(described.type));
    if (carries) {
      cost.seconds +=
          costs.getStepSeconds(LayoutChange::Gather, axes, rowBytes);
      ++cost.collectives;
      continue;
    }
    HaloPlan plan = planHalo({*window, size, factor.size, axes});
    for (const HaloPlan::Round &round : plan.sent) {
      cost.seconds +=
          costs.getStepSeconds(LayoutChange::Permute, axes,
                               static_cast<double>(round.length) * rowBytes);
      ++cost.collectives;
    }
  }
  return cost;
}

bool isNearlyAligned(const OpRule &rule, const TensorFactors &tensor,
                     const Window &window) {
  int64_t size = tensor.type.getDimSize(window.dim);
  int64_t covered =
      window.getLength(rule.factors[tensor.dims[window.dim].front()].size);
  return std::abs(size - covered) <= std::max(size, covered) / 4;
}

} // namespace shardwright::spmd
