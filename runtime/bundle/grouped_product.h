#ifndef SHARDWRIGHT_RUNTIME_BUNDLE_GROUPED_PRODUCT_H
#define SHARDWRIGHT_RUNTIME_BUNDLE_GROUPED_PRODUCT_H

#include "shardwright/runtime/bundle/element_type.h"
#include "shardwright/runtime/support/status.h"

#include <array>

namespace shardwright::runtime {

/// A grouped product relates three tensors, whose rows are cut into runs:
///
///   left     [rows, k]
///   weights  [groups, k, n]
///   right    [rows, n]
///
/// Each run of `right` becomes that of `left` times the group's weights. If the
/// product `isOuter`, the weights become the run of `left`, transposed, times
/// that of `right`.
///
/// A launch passes the two that it reads, in this order, then an i32 size for
/// each run, and then the third. A negative size counts as 0, and a run is cut
/// off at the last row. Rows after the last run are neither read nor written.
struct GroupedProduct {
  bool isOuter = false;
  /// As those of a MatMulProblem.
  ElementType operandType = ElementType::F32, resultType = ElementType::F32;
  bool accumulate = false;
  /// Each is at least 1.
  int64_t rows = 1, groups = 1, k = 1, n = 1;
  /// From row to row, in elements. A row's elements are adjacent.
  int64_t leftStride = 1, rightStride = 1;
  /// One of the last two is 1; in an outer product, the last.
  std::array<int64_t, 3> weightStrides = {1, 1, 1};

  bool operator==(const GroupedProduct &) const = default;
};

/// The size of each buffer of a launch, or why there is no such product.
Result<std::array<int64_t, 4>> countBufferBytes(const GroupedProduct &product);

} // namespace shardwright::runtime

#endif // SHARDWRIGHT_RUNTIME_BUNDLE_GROUPED_PRODUCT_H
