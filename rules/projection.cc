#include "shardwright/rules/projection.h"

#include <numeric>

using namespace mlir;

namespace shardwright::spmd {

FactorAxes projectDim(const Mesh &mesh, const OpRule &rule,
                      const DimFactors &dim, ArrayRef<Axis> axes) {
  FactorAxes shares(dim.size());
  if (dim.empty() || axes.empty())
    return shares;
  int64_t dimSize = 1;
  for (unsigned index : dim)
    dimSize *= rule.factors[index].size;

  Axes rest(axes);
  for (auto [index, share] : llvm::zip(dim, shares)) {
    const Factor &factor = rule.factors[index];
    if (factor.kind == FactorKind::Whole)
      break;
    if (factor.multipleOf == 0) {
      share = rest;
      break;
    }
    int64_t units = factor.size % factor.multipleOf == 0
                        ? factor.size / factor.multipleOf
                        : 1;
    while (!rest.empty() && units > 1) {
      Axis &axis = rest.front();
      auto common = static_cast<int32_t>(std::gcd(units, int64_t{axis.size}));
      if (common == axis.size) {
        share.push_back(axis);
        rest.erase(rest.begin());
      } else if (common > 1 && dimSize % axis.size == 0 &&
                 !mesh.isSerial(axis)) {
        auto [major, minor] = axis.split(common);
        share.push_back(major);
        axis = minor;
      } else {
        break;
      }
      units /= common;
      dimSize /= common;
    }
    if (getGroupSize(share) != factor.size)
      break;
  }
  return shares;
}

std::optional<Axes> joinDim(const OpRule &rule, const DimFactors &dim,
                            ArrayRef<Axes> shares) {
  if (dim.size() == 1)
    return shares.front();
  Axes axes;
  bool usedUp = true;
  for (auto [factor, share] : llvm::zip(dim, shares)) {
    if (!usedUp && !share.empty())
      return std::nullopt;
    llvm::append_range(axes, share);
    usedUp &= getGroupSize(share) == rule.factors[factor].size;
  }
  return mergeSubAxes(axes);
}

} // namespace shardwright::spmd
