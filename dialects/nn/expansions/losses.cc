// Cross-entropy. With smoothing e over c classes of weights w, a row with label
// y and log-probabilities l loses  -(1 - e) w[y] l[y] - e / c sum(w l).

#include "shardwright/dialects/nn/expansions/expansions.h"
#include "shardwright/dialects/nn/expansions/model.h"
#include "shardwright/dialects/nn/loss_ops.h"

using namespace mlir;

namespace shardwright::nn {

static Value isCounted(GraphBuilder &g, Value labels, int64_t ignoreIndex) {
  Value ignored = g.integer(ignoreIndex);
  return g.compare(Comparison::Ne, g.castLike(labels, ignored), ignored);
}

/// The weight of each row's label, or one scalar for all. `weights` may be
/// null.
static Value getLabelWeights(GraphBuilder &g, Value labels, Value weights) {
  if (!weights)
    return g.scalar(g.builder.getF32Type(), 1);
  Value table = g.reshape(g.toF32(weights), {getShape(weights).front(), 1});
  return g.reshape(g.make<EmbeddingOp>(table, labels), getShape(labels));
}

Value buildLabelCount(GraphBuilder &g, Value labels, Value weights,
                      int64_t ignoreIndex) {
  return g.sumAll(g.select(isCounted(g, labels, ignoreIndex),
                           getLabelWeights(g, labels, weights), 0.0));
}

/// A comparison, unlike a gather, joins the kernel that reads the row anyway.
static Value buildOneHot(GraphBuilder &g, Value logits, Value labels) {
  int64_t classDim = getRank(logits) - 1;
  Type i32 = g.builder.getI32Type();
  Value classes = g.make<IotaOp>(
      RankedTensorType::get(getShape(logits).back(), i32), 0, Value());
  return g.compare(Comparison::Eq, classes,
                   g.spread(g.cast(labels, i32), logits, classDim));
}

template <typename OpT>
static Value reduceLosses(GraphBuilder &g, OpT op, Value losses,
                          Value weights) {
  if (op.getReduction() != LossReduction::None)
    losses = g.sumAll(losses);
  if (op.getReduction() == LossReduction::Mean)
    losses = g.div(losses, buildLabelCount(g, op.getLabels(), weights,
                                           op.getIgnoreIndex()));
  return g.castLike(losses, op.getLoss());
}

static Values buildExpansion(GraphBuilder &g, CrossEntropyOp op) {
  Value x = g.toF32(op.getLogits());
  Value labels = op.getLabels();
  Value weights = op.getWeights();
  int64_t classDim = getRank(x) - 1;
  Value max = g.max(x, classDim);
  x = g.sub(x, g.spread(max, x, classDim));
  Value sum = g.sum(g.make<ExpOp>(x), classDim);
  Value picked = g.sum(g.select(buildOneHot(g, x, labels), x, 0.0), classDim);
  Value logSum = g.make<LogOp>(sum);
  Value losses =
      g.mul(g.sub(logSum, picked), getLabelWeights(g, labels, weights));

  if (double smoothing = op.getLabelSmoothing(); smoothing > 0) {
    Value all = g.sub(g.spread(logSum, x, classDim), x);
    if (weights)
      all = g.mul(all, g.toF32(weights));
    auto classes = static_cast<double>(getShape(x).back());
    losses = g.add(g.mul(losses, 1 - smoothing),
                   g.mul(g.sum(all, classDim), smoothing / classes));
  }
  losses = g.select(isCounted(g, labels, op.getIgnoreIndex()), losses, 0.0);
  return {reduceLosses(g, op, losses, weights), g.add(max, logSum)};
}

// With the target t = (1 - e) w[y] onehot(y) + e / c w, the gradient of the
// logits is sum(t) softmax - t.
static Values buildExpansion(GraphBuilder &g, CrossEntropyGradOp op) {
  Value x = g.toF32(op.getLogits());
  Value labels = op.getLabels();
  Value weights = op.getWeights();
  int64_t classDim = getRank(x) - 1;
  auto spread = [&](Value rows) {
    return getRank(rows) == 0 ? rows : g.spread(rows, x, classDim);
  };
  double smoothing = op.getLabelSmoothing();
  Value total = g.mul(getLabelWeights(g, labels, weights), 1 - smoothing);
  Value target = g.select(buildOneHot(g, x, labels), spread(total), 0.0);
  if (smoothing > 0) {
    double share = smoothing / static_cast<double>(getShape(x).back());
    Value shares = weights ? g.mul(g.toF32(weights), share)
                           : g.scalar(getElementType(x), share);
    target = g.add(target, shares);
    total = weights ? g.add(total, g.sumAll(shares)) : g.add(total, smoothing);
  }
  Value softmax = g.make<ExpOp>(g.sub(x, spread(op.getLogSumExp())));
  Value grad = g.select(isCounted(g, labels, op.getIgnoreIndex()),
                        g.toF32(op.getGrad()), 0.0);
  Value difference = g.sub(g.mul(softmax, spread(total)), target);
  return {g.castLike(g.mul(difference, spread(grad)), op)};
}

/// `equation` with the leading dimensions of `input` in the place of each `*`.
static std::string withRows(StringRef equation, Value input) {
  SmallVector<StringRef> pieces;
  equation.split(pieces, '*');
  return llvm::join(pieces, getBatchLetters(getRank(input) - 1));
}

/// The same ops for the loss and for its gradient, so that CSE shares them.
template <typename OpT>
static CrossEntropyOp buildRowLosses(GraphBuilder &g, OpT op) {
  Value logits = g.make<EinsumOp>(withRows("*d,cd->*c", op.getInput()),
                                  op.getInput(), op.getWeight());
  if (op.getBias())
    logits = g.add(logits, op.getBias());
  Type rows = getTensorType(op.getLabels()).clone(g.builder.getF32Type());
  return g.create<CrossEntropyOp>(rows, rows, LossReduction::None, logits,
                                  op.getLabels(), Value(), op.getIgnoreIndex(),
                                  op.getLabelSmoothing());
}

static Values buildExpansion(GraphBuilder &g, LinearCrossEntropyOp op) {
  return {reduceLosses(g, op, buildRowLosses(g, op).getLoss(), Value())};
}

static Values buildExpansion(GraphBuilder &g, LinearCrossEntropyGradOp op) {
  Value input = op.getInput();
  CrossEntropyOp rows = buildRowLosses(g, op);
  Value grad = g.make<CrossEntropyGradOp>(
      rows.getLogits().getType(), op.getGrad(), rows.getLogits(),
      op.getLabels(), rows.getLogSumExp(), Value(), op.getIgnoreIndex(),
      op.getLabelSmoothing());
  Value biasGrad = g.sum(g.castLike(grad, op.getBiasGrad()),
                         getDimRange(0, getRank(input) - 1));
  return {g.make<EinsumOp>(withRows("*c,cd->*d", input), grad, op.getWeight()),
          g.make<EinsumOp>(withRows("*c,*d->cd", input), grad, input),
          biasGrad};
}

void attachLossExpansions(MLIRContext &context) {
  attachExpansions<CrossEntropyGradOp, CrossEntropyOp, LinearCrossEntropyGradOp,
                   LinearCrossEntropyOp>(context);
}

} // namespace shardwright::nn
