#include "shardwright/passes/codegen/bundle/grouped_product.h"

#include "shardwright/passes/codegen/bundle/signature.h"

using namespace mlir;

namespace shardwright {

bool isGroupedProduct(exec::BuiltinOp op) {
  return op.getKind() == "grouped_matmul" || op.getKind() == "grouped_outer";
}

FailureOr<runtime::GroupedProduct> describeGroupedProduct(exec::BuiltinOp op) {
  auto refuse = [&] { return op.emitOpError("describes no grouped product"); };
  SmallVector<exec::View> views = op.getViews();
  if (views.size() != 4)
    return refuse();
  bool isOuter = op.getKind() == "grouped_outer";
  const exec::View &left = views[0], &weights = views[isOuter ? 3 : 1],
                   &right = views[isOuter ? 1 : 3];
  std::optional<runtime::ElementType> in = emit::getElementType(left.type),
                                      out = emit::getElementType(views[3].type);
  if (!in || !out || left.strides.size() != 2 || right.strides.size() != 2 ||
      weights.strides.size() != 3)
    return refuse();

  bool transposed = op.getGiven().contains("transposed");
  runtime::GroupedProduct product{
      .isOuter = isOuter,
      .operandType = *in,
      .resultType = *out,
      .accumulate = op.getGiven().contains("accumulate"),
      .rows = left.type.getDimSize(0),
      .groups = weights.type.getDimSize(0),
      .k = left.type.getDimSize(1),
      .n = right.type.getDimSize(1),
      .leftStride = left.strides[0],
      .rightStride = right.strides[0],
      .weightStrides = {weights.strides[0], weights.strides[transposed ? 2 : 1],
                        weights.strides[transposed ? 1 : 2]}};
  if (!runtime::countBufferBytes(product).ok())
    return refuse();
  return product;
}

} // namespace shardwright
