#include "shardwright/runtime/bundle/grouped_product.h"

#include "shardwright/runtime/support/error.h"
#include "shardwright/runtime/support/saturating.h"

#include <algorithm>

namespace shardwright::runtime {

Result<std::array<int64_t, 4>> countBufferBytes(const GroupedProduct &product) {
  const GroupedProduct &p = product;
  ElementType in = p.operandType, out = p.resultType;
  if (!isFloat(in) || in == ElementType::F64 ||
      (out != in && out != ElementType::F32))
    return error("there is no grouped product from {} to {}", toString(in),
                 toString(out));
  auto [ofGroup, ofRow, ofColumn] = p.weightStrides;
  bool isRowMajor = ofColumn == 1 && ofRow >= p.n;
  bool isColumnMajor = ofRow == 1 && ofColumn >= p.k;
  if (std::min({p.rows, p.groups, p.k, p.n}) < 1 || p.leftStride < p.k ||
      p.rightStride < p.n || ofGroup < 0 ||
      !(isRowMajor || (isColumnMajor && !p.isOuter)))
    return error("a grouped product has impossible sizes or strides");

  using Dimension = std::pair<int64_t, int64_t>;
  auto span = [](ElementType type, std::initializer_list<Dimension> all) {
    int64_t elements = 1;
    for (auto [size, stride] : all)
      elements = saturatingAdd(elements, saturatingMultiply(size - 1, stride));
    return saturatingMultiply(elements, byteWidth(type));
  };
  int64_t left = span(in, {{p.rows, p.leftStride}, {p.k, 1}});
  int64_t right =
      span(p.isOuter ? in : out, {{p.rows, p.rightStride}, {p.n, 1}});
  int64_t weights = span(p.isOuter ? out : in,
                         {{p.groups, ofGroup}, {p.k, ofRow}, {p.n, ofColumn}});
  int64_t sizes = span(ElementType::I32, {{p.groups, 1}});
  return p.isOuter ? std::array{left, right, sizes, weights}
                   : std::array{left, weights, sizes, right};
}

} // namespace shardwright::runtime
