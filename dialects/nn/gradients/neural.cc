// The composite ops, most of which have a gradient op of their own.

#include "shardwright/dialects/nn/expansions/expansions.h"
#include "shardwright/dialects/nn/gradients/model.h"
#include "shardwright/dialects/nn/loss_ops.h"
#include "shardwright/dialects/nn/neural_ops.h"

using namespace mlir;

namespace shardwright::nn {

static void differentiate(Backward &b, SoftmaxOp op, Value grad) {
  b.give(op.getInput(), b.make<SoftmaxGradOp>(grad.getType(), grad,
                                              op.getResult(), op.getDim()));
}

static void differentiate(Backward &b, LogSoftmaxOp op, Value grad) {
  grad = b.toF32(grad);
  Value total = b.spread(b.sum(grad, op.getDim()), grad, op.getDim());
  Value softmax = b.make<ExpOp>(b.toF32(op.getResult()));
  b.give(op.getInput(), b.castLike(b.sub(grad, b.mul(softmax, total)), op));
}

/// The type of a norm's scale or bias, whether or not it has one.
template <typename OpT>
static Type getWeightType(OpT op, Value weight) {
  RankedTensorType input = getTensorType(op.getInput());
  return weight ? weight.getType()
                : input.clone(input.getShape().drop_front(op.getAxis()));
}

static void differentiate(Backward &b, LayerNormOp op, Value grad) {
  auto grads = b.create<LayerNormGradOp>(
      grad.getType(), getWeightType(op, op.getScale()),
      getWeightType(op, op.getBias()), grad, op.getInput(), op.getMean(),
      op.getRstd(), op.getScale(), op.getAxis());
  b.give(op.getInput(), grads.getInputGrad());
  b.give(op.getScale(), grads.getScaleGrad());
  b.give(op.getBias(), grads.getBiasGrad());
}

static void differentiate(Backward &b, RmsNormOp op, Value grad) {
  auto grads = b.create<RmsNormGradOp>(
      grad.getType(), getWeightType(op, op.getScale()), grad, op.getInput(),
      op.getRstd(), op.getScale(), op.getAxis());
  b.give(op.getInput(), grads.getInputGrad());
  b.give(op.getScale(), grads.getScaleGrad());
}

static void differentiate(Backward &b, DropoutOp op, Value grad) {
  b.give(op.getInput(),
         b.make<DropoutGradOp>(grad.getType(), grad, op.getMask(), op.getP(),
                               op.getIsTest(), op.getMode()));
}

static void differentiate(Backward &b, AttentionOp op, Value grad) {
  Shape scores(getShape(op.getLogSumExp()));
  scores.push_back(getShape(op.getK()).end()[-2]);
  Type scoresType = b.wants(op.getMask())
                        ? RankedTensorType::get(scores, b.builder.getF32Type())
                        : nullptr;
  auto grads = b.create<AttentionGradOp>(
      op.getQ().getType(), op.getK().getType(), op.getV().getType(), scoresType,
      grad, op.getQ(), op.getK(), op.getV(), op.getOutput(), op.getLogSumExp(),
      op.getMask(), op.getKey(), op.getQueryDocuments(), op.getKeyDocuments(),
      op.getCausal(), op.getScaleAttr(), op.getDropout(), op.getStream(),
      op.getPenaltyAttr(), op.getPlainSoftmax(), op.getWindowAttr());
  b.give(op.getQ(), grads.getQGrad());
  b.give(op.getK(), grads.getKGrad());
  b.give(op.getV(), grads.getVGrad());
  if (Value mask = op.getMask(); scoresType)
    b.give(mask,
           b.castLike(b.sumTo(grads.getScoresGrad(), getShape(mask)), mask));
}

/// The gradient of each row's loss.
template <typename OpT>
static Value getRowGrad(Backward &b, OpT op, Value grad, Value weights) {
  if (op.getReduction() != LossReduction::Mean)
    return grad;
  return b.div(b.toF32(grad), buildLabelCount(b, op.getLabels(), weights,
                                              op.getIgnoreIndex()));
}

static bool covers(CrossEntropyOp op, OpOperand &operand) {
  return operand.get() != op.getWeights();
}

static void differentiate(Backward &b, CrossEntropyOp op, Value grad) {
  b.give(op.getLogits(),
         b.make<CrossEntropyGradOp>(
             op.getLogits().getType(), getRowGrad(b, op, grad, op.getWeights()),
             op.getLogits(), op.getLabels(), op.getLogSumExp(), op.getWeights(),
             op.getIgnoreIndex(), op.getLabelSmoothing()));
}

static void differentiate(Backward &b, LinearCrossEntropyOp op, Value grad) {
  RankedTensorType weight = getTensorType(op.getWeight());
  auto grads = b.create<LinearCrossEntropyGradOp>(
      op.getInput().getType(), weight, weight.clone({weight.getDimSize(0)}),
      getRowGrad(b, op, grad, Value()), op.getInput(), op.getWeight(),
      op.getLabels(), op.getBias(), op.getIgnoreIndex(), op.getLabelSmoothing(),
      op.getTileFactor());
  b.give(op.getInput(), grads.getInputGrad());
  b.give(op.getWeight(), grads.getWeightGrad());
  b.give(op.getBias(), grads.getBiasGrad());
}

static void differentiate(Backward &b, CtcLossOp op, Value grad) {
  b.give(op.getLogProbs(),
         b.make<CtcLossGradOp>(op.getLogProbs().getType(), grad,
                               op.getLogProbs(), op.getLabels(),
                               op.getFrameCounts(), op.getLabelCounts(),
                               op.getBlank(), op.getZeroInfinity()));
}

void attachNeuralGradients(MLIRContext &context) {
  attachGradients<AttentionOp, CrossEntropyOp, CtcLossOp, DropoutOp,
                  LayerNormOp, LinearCrossEntropyOp, LogSoftmaxOp, RmsNormOp,
                  SoftmaxOp>(context);
}

} // namespace shardwright::nn
