// The part of the verifier that checks shapes and shardings.

#include "shardwright/runtime/bundle/verifier.h"

#include "shardwright/runtime/support/error.h"
#include "shardwright/runtime/support/saturating.h"

#include <algorithm>

namespace shardwright::runtime {

Result<std::vector<std::pair<int64_t, int64_t>>> strideSpans(Group group,
                                                             int64_t ranks) {
  std::ranges::sort(group, {}, &AxisRef::stride);
  std::vector<std::pair<int64_t, int64_t>> spans;
  for (const AxisRef &axis : group) {
    if (axis.stride < 1 || axis.size < 1 ||
        ranks % saturatingMultiply(axis.stride, axis.size) != 0)
      return error("axis \"{}\" does not fit a mesh of {} ranks", axis.name,
                   ranks);
    if (axis.size == 1)
      continue;
    if (!spans.empty() && axis.stride % spans.back().second != 0)
      return error("axis \"{}\" overlaps another", axis.name);
    if (spans.empty() || axis.stride != spans.back().second)
      spans.emplace_back(axis.stride, axis.stride);
    spans.back().second *= axis.size;
  }
  return spans;
}

/// Whether the slices of `tensor.shape` can share out `tensor.userParts`.
static bool canInterleave(const Tensor &tensor) {
  size_t dim = fusedDimension(tensor);
  if (tensor.role == Role::Input || dim >= tensor.userShape.size() ||
      tensor.shape.size() != tensor.userShape.size() + 1 ||
      elementCount(tensor.shape) == 0 ||
      tensor.shape[dim] * tensor.shape[dim + 1] != tensor.userShape[dim])
    return false;
  int64_t left = tensor.userShape[dim];
  for (int64_t part : tensor.userParts) {
    if (part < 1 || part > left || part % tensor.shape[dim] != 0)
      return false;
    left -= part;
  }
  return left == 0;
}

Status verifyTensor(const Tensor &tensor, int64_t ranks) {
  std::string context = text("tensor '{}'", tensor.name);
  if (!isPlausibleShape(tensor.shape) || !isPlausibleShape(tensor.userShape) ||
      elementCount(tensor.visibleShape()) != elementCount(tensor.shape))
    return error("{} has an impossible shape", context);
  if (!tensor.userParts.empty() && !canInterleave(tensor))
    return error("{} cannot have the parts {}", context,
                 toString(tensor.userParts));
  if (tensor.sharding.size() != tensor.shape.size())
    return error("{} has {} dimensions, and a sharding for {}", context,
                 tensor.shape.size(), tensor.sharding.size());
  if (tensor.updated && !tensor.isPersistent())
    return error("{} is updated, but is not persistent", context);
  Group axes = splittingAxes(tensor);
  if (const std::vector<int64_t> &stages = tensor.stages; !stages.empty()) {
    if (!std::ranges::is_sorted(stages) || stages.front() < 0 ||
        stages.back() >= tensor.stageAxis.size)
      return error("{} cannot be on the stages {}", context, toString(stages));
    axes.push_back(tensor.stageAxis);
  }
  return strideSpans(axes, ranks).status().within(context);
}

} // namespace shardwright::runtime
