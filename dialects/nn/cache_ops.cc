#include "shardwright/dialects/nn/cache_ops.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

#define GET_OP_CLASSES
#include "shardwright/dialects/nn/cache_ops.cc.inc"

namespace shardwright::nn {

void NNDialect::registerCacheOps() {
  addOperations<
#define GET_OP_LIST
#include "shardwright/dialects/nn/cache_ops.cc.inc"
      >();
}

LogicalResult CachePrefixOp::verify() {
  if (getRank(getInput()) < 2)
    return emitOpError("needs an input of rank 2 or more");
  return success();
}

LogicalResult CacheAttentionOp::verify() {
  if (getRank(getQ()) != 4 || getRank(getK()) != 4 || getRank(getV()) != 4)
    return emitOpError("needs q, k and v of rank 4");
  RankedTensorType q = getTensorType(getQ());
  int64_t heads = q.getDimSize(1), groups = getShape(getK())[1];
  int64_t keys = getShape(getK())[2], width = getShape(getV())[3];
  if (groups == 0 || heads % groups != 0)
    return emitOpError("cannot share ")
           << groups << " key heads among " << heads << " query heads";
  Shape scores(resizeDim(q, 3, keys).getShape());
  if (getMask() && broadcastShapes(getShape(getMask()), scores) != scores)
    return emitOpError("needs a mask that broadcasts to [")
           << ArrayRef(scores) << ']';
  if (!std::isfinite(getScale()))
    return emitOpError("needs a finite scale");
  RankedTensorType k = resizeDim(resizeDim(q, 1, groups), 2, keys);
  return failure(
      failed(verifyType(*this, "k", getK(), k)) ||
      failed(verifyType(*this, "v", getV(), resizeDim(k, 3, width))) ||
      failed(verifyType(*this, "result", *this, resizeDim(q, 3, width))));
}

} // namespace shardwright::nn
