// At a kink, each op takes the derivative that PyTorch does.

#include "shardwright/dialects/nn/gradients/model.h"

#include <numbers>

using namespace mlir;

namespace shardwright::nn {

static void differentiate(Backward &b, AddOp op, Value grad) {
  b.giveBroadcast(op.getLhs(), [&] { return grad; });
  b.giveBroadcast(op.getRhs(), [&] { return grad; });
}

static void differentiate(Backward &b, SubOp op, Value grad) {
  b.giveBroadcast(op.getLhs(), [&] { return grad; });
  b.giveBroadcast(op.getRhs(), [&] { return b.make<NegOp>(grad); });
}

static void differentiate(Backward &b, MulOp op, Value grad) {
  b.giveBroadcast(op.getLhs(), [&] { return b.mul(grad, op.getRhs()); });
  b.giveBroadcast(op.getRhs(), [&] { return b.mul(grad, op.getLhs()); });
}

static void differentiate(Backward &b, DivOp op, Value grad) {
  Value share = b.div(grad, op.getRhs());
  b.giveBroadcast(op.getLhs(), [&] { return share; });
  b.giveBroadcast(op.getRhs(),
                  [&] { return b.make<NegOp>(b.mul(share, op.getResult())); });
}

static void differentiate(Backward &b, RemOp op, Value grad) {
  b.giveBroadcast(op.getLhs(), [&] { return grad; });
  b.giveBroadcast(op.getRhs(), [&] {
    Value quotient = b.make<FloorDivOp>(op.getLhs(), op.getRhs());
    return b.make<NegOp>(b.mul(grad, quotient));
  });
}

static void differentiate(Backward &b, PowOp op, Value grad) {
  Value x = op.getLhs();
  Value n = op.getRhs();
  b.giveBroadcast(x, [&] {
    APFloat known(0.0);
    if (matchPattern(n, m_ConstantFloat(&known)) && !known.isZero()) {
      Value lower = b.fill(n.getType(), known.convertToDouble() - 1);
      return b.mul(grad, b.mul(b.make<PowOp>(x, lower), n));
    }
    Value slope = b.mul(b.make<PowOp>(x, b.sub(n, 1.0)), n);
    return b.select(b.compare(Comparison::Eq, n, 0.0), 0.0, b.mul(grad, slope));
  });
  b.giveBroadcast(n, [&] {
    Value slope = b.mul(op.getResult(), b.make<LogOp>(x));
    Value isFlat = b.make<AndOp>(b.compare(Comparison::Eq, x, 0.0),
                                 b.compare(Comparison::Ge, n, 0.0));
    return b.select(isFlat, 0.0, b.mul(grad, slope));
  });
}

/// Equal operands get half each.
static void giveToWinner(Backward &b, Comparison loses, Value lhs, Value rhs,
                         Value grad) {
  Value share =
      b.select(b.compare(Comparison::Eq, lhs, rhs), b.mul(grad, 0.5), grad);
  b.giveBroadcast(
      lhs, [&] { return b.select(b.compare(loses, lhs, rhs), 0.0, share); });
  b.giveBroadcast(
      rhs, [&] { return b.select(b.compare(loses, rhs, lhs), 0.0, share); });
}

static void differentiate(Backward &b, MaximumOp op, Value grad) {
  giveToWinner(b, Comparison::Lt, op.getLhs(), op.getRhs(), grad);
}

static void differentiate(Backward &b, MinimumOp op, Value grad) {
  giveToWinner(b, Comparison::Gt, op.getLhs(), op.getRhs(), grad);
}

static void differentiate(Backward &b, SelectOp op, Value grad) {
  Value condition = op.getCondition();
  b.giveBroadcast(op.getOnTrue(),
                  [&] { return b.select(condition, grad, 0.0); });
  b.giveBroadcast(op.getOnFalse(),
                  [&] { return b.select(condition, 0.0, grad); });
}

static void differentiate(Backward &b, CastOp op, Value grad) {
  b.give(op.getInput(), b.make<CastOp>(grad, getElementType(op.getInput()),
                                       op.getKeepsPartial()));
}

static void differentiate(Backward &b, NegOp op, Value grad) {
  b.give(op.getInput(), b.make<NegOp>(grad));
}

static void differentiate(Backward &b, AbsOp op, Value grad) {
  Value x = op.getInput();
  Value left =
      b.select(b.compare(Comparison::Lt, x, 0.0), b.make<NegOp>(grad), 0.0);
  b.give(x, b.select(b.compare(Comparison::Gt, x, 0.0), grad, left));
}

static void differentiate(Backward &b, ExpOp op, Value grad) {
  b.give(op.getInput(), b.mul(grad, op.getResult()));
}

static void differentiate(Backward &b, LogOp op, Value grad) {
  b.give(op.getInput(), b.div(grad, op.getInput()));
}

static void differentiate(Backward &b, SqrtOp op, Value grad) {
  b.give(op.getInput(), b.div(grad, b.mul(op.getResult(), 2.0)));
}

static void differentiate(Backward &b, RsqrtOp op, Value grad) {
  Value y = op.getResult();
  b.give(op.getInput(), b.mul(b.mul(b.mul(grad, y), y), b.mul(y, -0.5)));
}

static void differentiate(Backward &b, SinOp op, Value grad) {
  b.give(op.getInput(), b.mul(grad, b.make<CosOp>(op.getInput())));
}

static void differentiate(Backward &b, CosOp op, Value grad) {
  b.give(op.getInput(),
         b.make<NegOp>(b.mul(grad, b.make<SinOp>(op.getInput()))));
}

static void differentiate(Backward &b, TanhOp op, Value grad) {
  Value y = op.getResult();
  b.give(op.getInput(), b.mul(grad, b.sub(1.0, b.mul(y, y))));
}

static void differentiate(Backward &b, ErfOp op, Value grad) {
  Value x = b.toF32(op.getInput());
  Value bell = b.make<ExpOp>(b.make<NegOp>(b.mul(x, x)));
  Value slope = b.mul(bell, 2 * std::numbers::inv_sqrtpi);
  b.give(op.getInput(), b.mul(grad, b.castLike(slope, grad)));
}

static void differentiate(Backward &b, SigmoidOp op, Value grad) {
  Value y = op.getResult();
  b.give(op.getInput(), b.mul(grad, b.mul(y, b.sub(1.0, y))));
}

static void differentiate(Backward &b, ReluOp op, Value grad) {
  Value isFlat = b.compare(Comparison::Le, op.getResult(), 0.0);
  b.give(op.getInput(), b.select(isFlat, 0.0, grad));
}

static void differentiate(Backward &b, SiluOp op, Value grad) {
  Value x = b.toF32(op.getInput());
  Value gate = b.make<SigmoidOp>(x);
  Value slope = b.mul(gate, b.add(b.mul(x, b.sub(1.0, gate)), 1.0));
  b.give(op.getInput(), b.mul(grad, b.castLike(slope, grad)));
}

static void differentiate(Backward &b, GeluOp op, Value grad) {
  b.give(op.getInput(), b.make<GeluGradOp>(op.getType(), grad, op.getInput(),
                                           op.getApproximate()));
}

// These two are flat wherever they have a derivative.
static void differentiate(Backward &, FloorOp, Value) {}
static void differentiate(Backward &, FloorDivOp, Value) {}

void attachElementwiseGradients(MLIRContext &context) {
  attachGradients<AbsOp, AddOp, CastOp, CosOp, DivOp, ErfOp, ExpOp, FloorDivOp,
                  FloorOp, GeluOp, LogOp, MaximumOp, MinimumOp, MulOp, NegOp,
                  PowOp, ReluOp, RemOp, RsqrtOp, SelectOp, SigmoidOp, SiluOp,
                  SinOp, SqrtOp, SubOp, TanhOp>(context);
}

} // namespace shardwright::nn
