#include "shardwright/passes/sharding/propagate/dim_classes.h"

#include "shardwright/passes/sharding/search/neighbours.h"

using namespace mlir;

namespace shardwright::spmd {

std::optional<unsigned> findLeadingFactor(const OpRule &rule, unsigned tensor,
                                          unsigned dim) {
  const TensorFactors &described = rule.tensors[tensor];
  const DimFactors &factors = described.dims[dim];
  const Window *window = described.findWindow(dim);
  if (factors.empty() ||
      (window && !isNearlyAligned(rule, described, *window)) ||
      rule.factors[factors.front()].kind == FactorKind::Whole)
    return std::nullopt;
  return factors.front();
}

DimClasses::DimClasses(const PropagationGraph &graph) {
  unsigned count = 0;
  for (const Node &node : graph.nodes) {
    firstDim.push_back(count);
    count += node.dims.size();
  }
  classes.grow(count);
  for (const Site &site : graph.sites)
    joinDims(graph, site);
  classes.compress();
}

void DimClasses::joinDims(const PropagationGraph &graph, const Site &site) {
  SmallVector<unsigned, 8> leaders(site.rule->factors.size(), kNoNode);
  for (auto [tensor, node] : llvm::enumerate(site.nodes)) {
    if (node == kNoNode || graph.nodes[node].isConstant)
      continue;
    for (unsigned dim : llvm::seq(graph.nodes[node].dims.size())) {
      std::optional<unsigned> factor =
          findLeadingFactor(*site.rule, tensor, dim);
      if (!factor)
        continue;
      unsigned id = firstDim[node] + dim;
      unsigned &leader = leaders[*factor];
      leader = leader == kNoNode ? id : classes.join(leader, id);
    }
  }
}

} // namespace shardwright::spmd
