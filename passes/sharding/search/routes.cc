#include "shardwright/passes/sharding/search/routes.h"

using namespace mlir;

namespace shardwright::spmd {

/// The routed factors that `tensor` lacks.
static SmallVector<unsigned> getMissingRows(const OpRule &rule,
                                            unsigned tensor) {
  SmallVector<unsigned> missing;
  for (auto [index, factor] : llvm::enumerate(rule.factors))
    if (factor.routed && !rule.tensors[tensor].has(index))
      missing.push_back(index);
  return missing;
}

/// Whether `axis` of `factor` also splits the other end of the rule's route.
static bool isOnRoute(const OpRule &rule, const FactorAxes &factors,
                      unsigned factor, Axis axis) {
  return llvm::any_of(llvm::seq(factors.size()), [&](size_t other) {
    return rule.areRouteEnds(factor, other) &&
           llvm::is_contained(factors[other], axis);
  });
}

bool isSummedByRoute(const OpRule &rule, const FactorAxes &factors,
                     unsigned result, unsigned factor, Axis axis) {
  if (rule.factors[factor].kind == FactorKind::Destination)
    return isOnRoute(rule, factors, factor, axis) ||
           getMissingRows(rule, result).empty();
  return isOnRoute(rule, factors, factor, axis) &&
         rule.tensors[result].has(*rule.findDestination());
}

bool changesRoute(const OpRule &rule, unsigned tensor, const Layout &before,
                  const Layout &after) {
  std::optional<unsigned> destination = rule.findDestination();
  if (!destination)
    return false;
  ArrayRef<DimFactors> dims = rule.tensors[tensor].dims;
  auto isRouted = [&](const DimFactors &dim) {
    return llvm::any_of(dim,
                        [&](unsigned f) { return rule.factors[f].routed; });
  };
  // One number for each row, such as its id, is cheap to move.
  bool staysAway =
      getMissingRows(rule, tensor).empty() && !llvm::all_of(dims, isRouted);
  for (auto [dim, was, now] : llvm::zip(dims, before.dims, after.dims))
    if (was != now &&
        (llvm::is_contained(dim, *destination) || (staysAway && isRouted(dim))))
      return true;
  return false;
}

double getRouteSeconds(const CostModel &costs, const OpRule &rule,
                       const FactorAxes &factors, unsigned tensor,
                       const Layout &layout) {
  std::optional<unsigned> destination = rule.findDestination();
  const TensorFactors &described = rule.tensors[tensor];
  if (!destination || described.has(*destination))
    return 0;
  SmallVector<unsigned> missing = getMissingRows(rule, tensor);
  Axes group = llvm::filter_to_vector<2>(factors[*destination], [&](Axis axis) {
    return isOnRoute(rule, factors, *destination, axis);
  });
  if (missing.empty() || group.empty())
    return 0;
  // The copies of an element that one other device gets; a gather sends one.
  double copies = 1 / static_cast<double>(getGroupSize(factors[*destination]));
  for (unsigned factor : missing)
    copies *= static_cast<double>(rule.factors[factor].size);
  double bytes = layout.getLocalElements(described.type.getShape()) *
                 static_cast<double>(getElementBytes(described.type));
  return costs.getStepSeconds(LayoutChange::AllToAll, group,
                              bytes * std::min(copies, 1.0));
}

} // namespace shardwright::spmd
