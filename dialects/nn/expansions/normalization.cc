// Softmax and the norms, with f32 statistics.

#include "shardwright/dialects/nn/expansions/model.h"
#include "shardwright/dialects/nn/neural_ops.h"

using namespace mlir;

namespace shardwright::nn {

/// `x` in f32 less its maximum, which `exp` cannot overflow on.
static Value shiftToZero(GraphBuilder &g, Value x, int64_t dim) {
  x = g.toF32(x);
  return g.sub(x, g.spread(g.max(x, dim), x, dim));
}

static Values buildExpansion(GraphBuilder &g, SoftmaxOp op) {
  int64_t dim = op.getDim();
  Value exp = g.make<ExpOp>(shiftToZero(g, op.getInput(), dim));
  Value inverse = g.div(1.0, g.sum(exp, dim));
  return {g.castLike(g.mul(exp, g.spread(inverse, exp, dim)), op)};
}

static Values buildExpansion(GraphBuilder &g, LogSoftmaxOp op) {
  int64_t dim = op.getDim();
  Value x = shiftToZero(g, op.getInput(), dim);
  Value logSum = g.make<LogOp>(g.sum(g.make<ExpOp>(x), dim));
  return {g.castLike(g.sub(x, g.spread(logSum, x, dim)), op)};
}

static Values buildExpansion(GraphBuilder &g, SoftmaxGradOp op) {
  int64_t dim = op.getDim();
  Value grad = g.toF32(op.getGrad());
  Value y = g.toF32(op.getOutput());
  Value expected = g.spread(g.sum(g.mul(grad, y), dim), y, dim);
  return {g.castLike(g.mul(y, g.sub(grad, expected)), op)};
}

namespace {

/// A tensor seen as rows, each made of the dimensions from `axis` on.
class Rows {
public:
  Rows(GraphBuilder &g, Value model, int64_t axis)
      : g(g), model(model), outer(getDimRange(0, axis)),
        inner(getDimRange(axis, getRank(model))),
        length(static_cast<double>(
            ShapedType::getNumElements(getShape(model).drop_front(axis)))) {}

  Value mean(Value x) { return g.div(g.sum(x, inner), length); }
  Value spread(Value statistic) { return g.spread(statistic, model, inner); }
  Value sumOverRows(Value x) { return g.sum(x, outer); }

  Value getInverseRms(Value x, double epsilon) {
    return g.make<RsqrtOp>(g.add(mean(g.mul(x, x)), epsilon));
  }

private:
  GraphBuilder &g;
  Value model;
  Shape outer;
  Shape inner;
  double length;
};

} // namespace

static Value applyScale(GraphBuilder &g, Value x, Value scale) {
  return scale ? g.mul(x, g.toF32(scale)) : x;
}

// The variance is that of the centered values: the shorter E[x^2] - E[x]^2
// cancels when the mean is large.
static Values buildExpansion(GraphBuilder &g, LayerNormOp op) {
  Value x = g.toF32(op.getInput());
  Rows rows(g, x, op.getAxis());
  Value mean = rows.mean(x);
  Value centered = g.sub(x, rows.spread(mean));
  Value rstd = rows.getInverseRms(centered, op.getEpsilon());
  Value y = applyScale(g, g.mul(centered, rows.spread(rstd)), op.getScale());
  if (op.getBias())
    y = g.add(y, g.toF32(op.getBias()));
  return {g.castLike(y, op.getOutput()), mean, rstd};
}

static Values buildExpansion(GraphBuilder &g, LayerNormGradOp op) {
  Value x = g.toF32(op.getInput());
  Value grad = g.toF32(op.getGrad());
  Rows rows(g, x, op.getAxis());
  Value rstd = rows.spread(op.getRstd());
  Value normalized = g.mul(g.sub(x, rows.spread(op.getMean())), rstd);
  Value scaled = applyScale(g, grad, op.getScale());
  Value shift = rows.mean(scaled);
  Value slope = rows.mean(g.mul(scaled, normalized));
  Value fit = g.add(g.mul(normalized, rows.spread(slope)), rows.spread(shift));
  return {
      g.castLike(g.mul(g.sub(scaled, fit), rstd), op.getInputGrad()),
      g.castLike(rows.sumOverRows(g.mul(grad, normalized)), op.getScaleGrad()),
      g.castLike(rows.sumOverRows(grad), op.getBiasGrad())};
}

static Values buildExpansion(GraphBuilder &g, RmsNormOp op) {
  Value x = g.toF32(op.getInput());
  Rows rows(g, x, op.getAxis());
  Value rstd = rows.getInverseRms(x, op.getEpsilon());
  Value y = applyScale(g, g.mul(x, rows.spread(rstd)), op.getScale());
  return {g.castLike(y, op.getOutput()), rstd};
}

static Values buildExpansion(GraphBuilder &g, RmsNormGradOp op) {
  Value x = g.toF32(op.getInput());
  Value grad = g.toF32(op.getGrad());
  Rows rows(g, x, op.getAxis());
  Value rstd = rows.spread(op.getRstd());
  Value normalized = g.mul(x, rstd);
  Value scaled = applyScale(g, grad, op.getScale());
  Value slope = rows.mean(g.mul(scaled, normalized));
  Value fit = g.mul(normalized, rows.spread(slope));
  return {
      g.castLike(g.mul(g.sub(scaled, fit), rstd), op.getInputGrad()),
      g.castLike(rows.sumOverRows(g.mul(grad, normalized)), op.getScaleGrad())};
}

void attachNormalizationExpansions(MLIRContext &context) {
  attachExpansions<LayerNormGradOp, LayerNormOp, LogSoftmaxOp, RmsNormGradOp,
                   RmsNormOp, SoftmaxGradOp, SoftmaxOp>(context);
}

} // namespace shardwright::nn
