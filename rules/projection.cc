#include "shardwright/rules/projection.h"

#include <numeric>

using namespace mlir;

namespace shardwright::spmd {

/// The product of the factors' sizes, or 1 if any is dynamic.
static int64_t getSize(const OpRule &rule, ArrayRef<unsigned> factors) {
  int64_t size = 1;
  for (unsigned index : factors) {
    if (ShapedType::isDynamic(rule.factors[index].size))
      return 1;
    size *= rule.factors[index].size;
  }
  return size;
}

/// Whether `axis` cuts `rows * width` elements into the same padded chunks,
/// whether it counts them in rows or one by one.
static bool linesUp(int64_t rows, int64_t width, Axis axis) {
  return getChunkSize(rows, axis) * width == getChunkSize(rows * width, axis);
}

FactorAxes projectDim(const Mesh &mesh, const OpRule &rule,
                      const DimFactors &dim, ArrayRef<Axis> axes) {
  FactorAxes shares(dim.size());
  if (dim.empty() || axes.empty())
    return shares;

  Axes rest(axes);
  // The turns of a loop cannot send each other their edges or their rows.
  if (rule.factors[dim[0]].scan != Scan::None || rule.hasWindow(dim[0]) ||
      rule.factors[dim[0]].kind == FactorKind::Destination)
    rest.erase(llvm::find_if(rest, [&](Axis a) { return mesh.isSerial(a); }),
               rest.end());
  for (auto [position, share] : llvm::enumerate(shares)) {
    const Factor &factor = rule.factors[dim[position]];
    if (factor.kind == FactorKind::Whole)
      break;
    if (factor.multipleOf == 0 && position + 1 == dim.size()) {
      share = rest;
      break;
    }
    int64_t unit = std::max<int64_t>(factor.multipleOf, 1);
    int64_t units = factor.size % unit == 0 ? factor.size / unit : 1;
    int64_t minor = getSize(rule, ArrayRef(dim).drop_front(position + 1));
    while (!rest.empty() && units > 1) {
      Axis &axis = rest.front();
      auto common = static_cast<int32_t>(std::gcd(units, int64_t{axis.size}));
      if (common == axis.size ||
          (factor.multipleOf == 0 && linesUp(units, minor, axis))) {
        share.push_back(axis);
        rest.erase(rest.begin());
      } else if (common > 1 && units * unit * minor % axis.size == 0 &&
                 !mesh.isSerial(axis)) {
        auto [major, minor] = axis.split(common);
        share.push_back(major);
        axis = minor;
      } else {
        break;
      }
      units = getChunkSize(units, share.back());
    }
    if (getGroupSize(share) != factor.size)
      break;
  }
  return shares;
}

Axes joinLeadingAxes(const OpRule &rule, const DimFactors &dim,
                     ArrayRef<Axes> shares) {
  if (dim.size() == 1)
    return shares.front();
  // Sub-axes are merged only where that moves no element: before any padding.
  Axes even, padded;
  for (auto [position, share] : llvm::enumerate(shares)) {
    int64_t size = rule.factors[dim[position]].size, chunk = size;
    int64_t minor = getSize(rule, ArrayRef(dim).drop_front(position + 1));
    bool fits = true;
    for (Axis axis : share) {
      fits = linesUp(chunk, minor, axis);
      if (!fits)
        break;
      (padded.empty() && splitsEvenly(chunk, axis) ? even : padded)
          .push_back(axis);
      chunk = getChunkSize(chunk, axis);
    }
    if (!fits || getGroupSize(share) != size)
      break;
  }
  Axes axes = mergeSubAxes(even);
  llvm::append_range(axes, padded);
  return axes;
}

std::optional<Axes> joinDim(const OpRule &rule, const DimFactors &dim,
                            ArrayRef<Axes> shares) {
  Axes axes = joinLeadingAxes(rule, dim, shares);
  int64_t left = getGroupSize(axes);
  for (const Axes &share : shares)
    left /= getGroupSize(share);
  return left == 0 ? std::nullopt : std::optional(axes);
}

} // namespace shardwright::spmd
