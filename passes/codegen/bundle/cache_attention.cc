#include "shardwright/passes/codegen/bundle/cache_attention.h"

#include "shardwright/dialects/nn/cache_ops.h"

using namespace mlir;

namespace shardwright {

ArrayAttr CacheAttention::findKernel(Operation *op) {
  // A row stays in registers, and indices within 32 bits.
  auto fits = [](Value value) {
    ArrayRef<int64_t> shape = nn::getShape(value);
    return !llvm::is_contained(shape, 0) && shape.back() <= 256 &&
           ShapedType::getNumElements(shape.drop_back()) <= INT32_MAX / 2;
  };
  if (!isa<nn::CacheAttentionOp>(op) ||
      !llvm::all_of(op->getOperands().take_front(3), fits))
    return nullptr;
  return Builder(op).getStrArrayAttr({"", kKind});
}

CacheAttention::CacheAttention(exec::BuiltinOp op)
    : views(op.getViews()), q(views[0]), k(views[1]), v(views[2]),
      out(views.back()), batch(q.type.getDimSize(0)),
      groups(k.type.getDimSize(1)), served(q.type.getDimSize(1) / groups),
      queries(q.type.getDimSize(2)), capacity(k.type.getDimSize(2)),
      keyWidth(k.type.getDimSize(3)), valueWidth(v.type.getDimSize(3)),
      rows(op.getGiven().getAs<IntegerAttr>("rows").getInt()),
      tiles(llvm::divideCeilSigned(served * queries, rows)),
      parts(out.type.getDimSize(3)),
      scale(op.getGiven().getAs<FloatAttr>("scale").getValueAsDouble()) {
  if (views[4].name == "mask")
    mask = views[4];
}

} // namespace shardwright
