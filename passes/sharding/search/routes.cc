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

/// The destination's axes that split the rows too.
static Axes getSharedAxes(const OpRule &rule, const FactorAxes &factors) {
  Axes shared;
  if (std::optional<unsigned> destination = rule.findDestination())
    for (Axis axis : factors[*destination])
      for (auto [factor, axes] : llvm::zip(rule.factors, factors))
        if (factor.routed && overlapsAny(axis, axes))
          shared.push_back(axis);
  return shared;
}

/// What is left of `axes` without `parts`, which are their sub-axes or apart.
static Axes subtract(Axes axes, ArrayRef<Axis> parts) {
  for (Axis part : parts) {
    Axis *whole =
        llvm::find_if(axes, [&](Axis axis) { return contains(axis, part); });
    if (whole == axes.end())
      continue;
    auto [major, rest] = whole->split(part.preSize / whole->preSize);
    *whole = major;
    axes.push_back(rest.split(part.size).second);
  }
  llvm::erase_if(axes, [](Axis axis) { return axis.size == 1; });
  return axes;
}

bool formsRoute(const OpRule &rule, unsigned first, Axis firstAxis,
                unsigned second, Axis secondAxis) {
  return rule.areRouteEnds(first, second) &&
         (rule.factors[first].routed ? contains(firstAxis, secondAxis)
                                     : contains(secondAxis, firstAxis));
}

Axes getAxesOffRoute(const OpRule &rule, const FactorAxes &factors,
                     unsigned result, unsigned factor) {
  std::optional<unsigned> destination = rule.findDestination();
  if (factor == destination && getMissingRows(rule, result).empty())
    return {};
  bool isEnd =
      factor == destination || (destination && rule.factors[factor].routed &&
                                rule.tensors[result].has(*destination));
  return isEnd ? subtract(factors[factor], getSharedAxes(rule, factors))
               : factors[factor];
}

int64_t countDevices(const OpRule &rule, const FactorAxes &factors) {
  int64_t devices = 1;
  for (auto [factor, axes] : llvm::zip(rule.factors, factors))
    if (factor.kind != FactorKind::Ring)
      devices *= getGroupSize(axes);
  return devices / getGroupSize(getSharedAxes(rule, factors));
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
  Axes group = getSharedAxes(rule, factors);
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
