#include "shardwright/dialects/nn/loss_ops.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

#define GET_OP_CLASSES
#include "shardwright/dialects/nn/loss_ops.cc.inc"

namespace shardwright::nn {

void NNDialect::registerLossOps() {
  addOperations<
#define GET_OP_LIST
#include "shardwright/dialects/nn/loss_ops.cc.inc"
      >();
}

static ArrayRef<int64_t> getLossShape(LossReduction reduction, Value labels) {
  return reduction == LossReduction::None ? getShape(labels)
                                          : ArrayRef<int64_t>();
}

/// Checks that there is a label for each row of `rows`.
template <typename OpT>
static LogicalResult verifyLabels(OpT op, Value rows) {
  if (getRank(rows) == 0)
    return op.emitOpError("cannot take the loss of a scalar");
  return failure(failed(verifyProbability(op, "label_smoothing",
                                          op.getLabelSmoothing())) ||
                 failed(verifyShape(op, "labels", op.getLabels(),
                                    getShape(rows).drop_back())));
}

template <typename OpT>
static LogicalResult verifyLogits(OpT op) {
  return failure(failed(verifyLabels(op, op.getLogits())) ||
                 failed(verifyShape(op, "weights", op.getWeights(),
                                    getShape(op.getLogits()).back())) ||
                 failed(verifyShape(op, "log_sum_exp", op.getLogSumExp(),
                                    getShape(op.getLabels()))));
}

template <typename OpT>
static LogicalResult verifyProjection(OpT op) {
  if (failed(verifyLabels(op, op.getInput())) ||
      failed(verifyLeadingDims(op, getRank(op.getLabels()))))
    return failure();
  if (op.getTileFactor() < 0)
    return op.emitOpError("cannot have a negative tile factor");
  if (getRank(op.getWeight()) != 2)
    return op.emitOpError("needs a weight of two dimensions");
  RankedTensorType input = getTensorType(op.getInput());
  int64_t classes = getShape(op.getWeight()).front();
  return failure(
      failed(verifyType(op, "weight", op.getWeight(),
                        input.clone({classes, input.getShape().back()}))) ||
      failed(verifyType(op, "bias", op.getBias(), input.clone({classes}))));
}

template <typename OpT>
static LogicalResult verifyLoss(OpT op) {
  return verifyShape(op, "loss", op.getLoss(),
                     getLossShape(op.getReduction(), op.getLabels()));
}

template <typename OpT>
static LogicalResult verifyLossGrad(OpT op) {
  if (getRank(op.getGrad()) == 0)
    return success();
  return verifyShape(op, "grad", op.getGrad(), getShape(op.getLabels()));
}

LogicalResult CrossEntropyOp::verify() {
  return failure(failed(verifyLogits(*this)) || failed(verifyLoss(*this)));
}

LogicalResult CrossEntropyGradOp::verify() {
  return failure(failed(verifyLogits(*this)) || failed(verifyLossGrad(*this)));
}

LogicalResult LinearCrossEntropyOp::verify() {
  return failure(failed(verifyProjection(*this)) || failed(verifyLoss(*this)));
}

LogicalResult LinearCrossEntropyGradOp::verify() {
  return failure(failed(verifyProjection(*this)) ||
                 failed(verifyLossGrad(*this)) ||
                 failed(verifyType(*this, "input_grad", getInputGrad(),
                                   getInput().getType())) ||
                 failed(verifyType(*this, "weight_grad", getWeightGrad(),
                                   getWeight().getType())) ||
                 failed(verifyShape(*this, "bias_grad", getBiasGrad(),
                                    getShape(getWeight()).front())));
}

/// `perRow` is the loss or its gradient.
template <typename OpT>
static LogicalResult verifyCtc(OpT op, StringRef name, Value perRow) {
  ArrayRef<int64_t> shape = getShape(op.getLogProbs());
  if (shape.size() != 3 || getRank(op.getLabels()) != 2)
    return op.emitOpError("needs log_probs [b, t, c] and labels [b, s]");
  if (op.getBlank() < 0 || op.getBlank() >= shape[2])
    return op.emitOpError("has the blank ")
           << op.getBlank() << ", but there are " << shape[2] << " classes";
  return failure(
      failed(verifyShape(op, "labels", op.getLabels(),
                         {shape[0], getShape(op.getLabels())[1]})) ||
      failed(verifyShape(op, "frame_counts", op.getFrameCounts(), shape[0])) ||
      failed(verifyShape(op, "label_counts", op.getLabelCounts(), shape[0])) ||
      failed(verifyShape(op, name, perRow, shape[0])));
}

LogicalResult CtcLossOp::verify() {
  return verifyCtc(*this, "loss", getLoss());
}

LogicalResult CtcLossGradOp::verify() {
  return verifyCtc(*this, "grad", getGrad());
}

} // namespace shardwright::nn
