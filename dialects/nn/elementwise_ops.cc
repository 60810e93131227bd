#include "shardwright/dialects/nn/elementwise_ops.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

#define GET_OP_CLASSES
#include "shardwright/dialects/nn/elementwise_ops.cc.inc"

namespace shardwright::nn {

void NNDialect::registerElementwiseOps() {
  addOperations<
#define GET_OP_LIST
#include "shardwright/dialects/nn/elementwise_ops.cc.inc"
      >();
}

} // namespace shardwright::nn
