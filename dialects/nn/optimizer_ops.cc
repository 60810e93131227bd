#include "shardwright/dialects/nn/optimizer_ops.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

#define GET_OP_CLASSES
#include "shardwright/dialects/nn/optimizer_ops.cc.inc"

namespace shardwright::nn {

void NNDialect::registerOptimizerOps() {
  addOperations<
#define GET_OP_LIST
#include "shardwright/dialects/nn/optimizer_ops.cc.inc"
      >();
}

static LogicalResult verifyUpdate(Operation *op) {
  for (OpResult result : op->getResults()) {
    Value old = op->getOperand(result.getResultNumber() + 1);
    if (failed(verifyShape(op, "an updated tensor", old,
                           getShape(op->getOperand(0)))) ||
        failed(verifyType(op, "a result", result, old.getType())))
      return failure();
  }
  return success();
}

LogicalResult SgdUpdateOp::verify() { return verifyUpdate(*this); }
LogicalResult MomentumUpdateOp::verify() { return verifyUpdate(*this); }
LogicalResult AdamWUpdateOp::verify() { return verifyUpdate(*this); }

} // namespace shardwright::nn
