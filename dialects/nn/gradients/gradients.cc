#include "shardwright/dialects/nn/gradients/gradients.h"

#include "shardwright/dialects/nn/gradients/model.h"
#include "shardwright/dialects/spmd/ops.h"

using namespace mlir;

#include "shardwright/dialects/nn/gradients/interface.cc.inc"

namespace shardwright::nn {

/// A gradient is laid out like its value, unless that is partial.
static void differentiate(Backward &b, spmd::ConstraintOp op, Value grad) {
  if (op.getSharding().getPartial().empty())
    grad = b.create<spmd::ConstraintOp>(grad, op.getSharding());
  b.give(op.getInput(), grad);
}

static void differentiate(Backward &b, spmd::ReshardOp op, Value grad) {
  b.give(op.getInput(), grad);
}

void registerGradients(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, NNDialect *) {
    attachElementwiseGradients(*context);
    attachLayoutGradients(*context);
    attachLinearGradients(*context);
    attachNeuralGradients(*context);
    attachWindowGradients(*context);
  });
  registry.addExtension(+[](MLIRContext *context, spmd::SpmdDialect *) {
    attachGradients<spmd::ConstraintOp, spmd::ReshardOp>(*context);
  });
}

} // namespace shardwright::nn
