// The CTC loss, by the forward and backward recursions of Graves et al.,
// "Connectionist temporal classification" (ICML 2006).
//
// The labels "ab" have the states "-a-b-", with a blank around each label. At
// each frame a path stays in its state, takes the next one, or skips a blank
// between two different labels. All values here are logarithms of
// probabilities, of shape [rows, frames, states].

#include "shardwright/dialects/nn/expansions/loop.h"
#include "shardwright/dialects/nn/loss_ops.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

#include <cmath>

using namespace mlir;

namespace shardwright::nn {
namespace {

constexpr int64_t kFrameDim = 1, kStateDim = 2;

class Lattice {
public:
  template <typename OpT>
  Lattice(GraphBuilder &g, OpT op)
      : g(g), logProbs(op.getLogProbs()), frames(getShape(logProbs)[kFrameDim]),
        frameCounts(perRow(op.getFrameCounts())),
        lastState(g.mul(perRow(op.getLabelCounts()), 2)),
        shape{getShape(logProbs)[0], 1, 2 * getShape(op.getLabels())[1] + 1} {
    Value state = g.iota(shape, kStateDim), half = g.div(state, 2);
    Value labels = g.make<GatherOp>(
        g.unsqueeze(g.castLike(op.getLabels(), state), kFrameDim), half,
        kStateDim);
    classes = g.select(g.compare(Comparison::Eq, g.mul(half, 2), state),
                       g.integer(op.getBlank()), labels);
  }

  struct Sweep {
    /// The paths over all frames that end in each state.
    Value last;
    /// For each frame, the paths that reach each state: forwards with that
    /// frame's own probability, and backwards without.
    Value history;
  };

  /// `direction` is 1 or -1.
  Sweep sweep(int64_t direction, bool keepsHistory) {
    // The paths start just outside the frames, in the outermost blank.
    Value start = direction > 0 ? g.integer(0) : lastState;
    Value isStart = g.compare(Comparison::Eq, g.iota(shape, kStateDim), start);
    Values carried = {g.select(isStart, real(0), real(-INFINITY))};
    if (keepsHistory)
      carried.push_back(
          g.fill(resizeDim(getTensorType(carried[0]), kFrameDim, frames), 0));
    if (frames > 0)
      buildLoop(g, frames, 1, carried, [&](Value turn, Values &values) {
        takeFrame(direction, turn, values);
      });
    return {carried.front(), keepsHistory ? carried.back() : Value()};
  }

  /// As [rows, 1, 1]. A path ends in the last label or in the blank after it.
  Value getLoss(Value last) {
    return g.make<NegOp>(
        g.make<GatherOp>(advance(last, 1), lastState, kStateDim));
  }

  /// `x [rows]` as [rows, 1, 1], and integers as i64.
  Value perRow(Value x) {
    if (getElementType(x).isInteger())
      x = g.cast(x, g.builder.getI64Type());
    return g.reshape(x, {getShape(x)[0], 1, 1});
  }

  Value isRealFrame(Value frame) {
    return g.compare(Comparison::Lt, frame, frameCounts);
  }

  Value getClasses() const { return classes; }

private:
  Value real(double number) { return g.scalar(g.builder.getF32Type(), number); }

  /// The paths that can enter each state, from `paths` of the frame before.
  Value advance(Value paths, int64_t direction) {
    Value state = g.iota(shape, kStateDim);
    auto from = [&](int64_t steps) {
      Value source = g.sub(state, g.integer(steps * direction));
      Value isOpen =
          g.make<AndOp>(g.compare(Comparison::Ge, source, 0.0),
                        g.compare(Comparison::Le, source, lastState));
      if (steps == 2)
        isOpen = g.make<AndOp>(
            isOpen, g.compare(Comparison::Ne, classes,
                              g.make<GatherOp>(classes, source, kStateDim)));
      return g.select(isOpen, g.make<GatherOp>(paths, source, kStateDim),
                      -INFINITY);
    };
    Value next = from(1), skipped = from(2);
    Value most = g.make<MaximumOp>(paths, g.make<MaximumOp>(next, skipped));
    most = g.select(g.compare(Comparison::Eq, most, -INFINITY), 0.0, most);
    Value total = g.make<ExpOp>(g.sub(paths, most));
    for (Value other : {next, skipped})
      total = g.add(total, g.make<ExpOp>(g.sub(other, most)));
    return g.add(g.make<LogOp>(total), most);
  }

  void takeFrame(int64_t direction, Value frame, Values &carried) {
    if (direction < 0)
      frame = g.make<arith::SubIOp>(
          g.create<arith::ConstantIndexOp>(frames - 1), frame);
    Value own = g.toF32(
        g.make<GatherOp>(g.make<DynamicSliceOp>(logProbs, frame, kFrameDim, 1),
                         classes, kStateDim));
    Value entering = advance(carried[0], direction);
    Value exists =
        g.compare(Comparison::Le, g.iota(shape, kStateDim), lastState);
    Value paths = g.select(exists, g.add(entering, own), -INFINITY);
    carried[0] = g.select(isRealFrame(g.fromIndex(frame)), paths, carried[0]);
    if (carried.size() > 1)
      carried[1] = g.make<DynamicUpdateOp>(carried[1].getType(), carried[1],
                                           direction > 0 ? paths : entering,
                                           frame, kFrameDim);
  }

  GraphBuilder &g;
  Value logProbs;
  int64_t frames;
  Value frameCounts, lastState;
  /// Of one frame.
  Shape shape;
  /// The class that each state emits.
  Value classes;
};

} // namespace

static Values buildExpansion(GraphBuilder &g, CtcLossOp op) {
  Lattice lattice(g, op);
  Value loss = lattice.getLoss(lattice.sweep(1, /*keepsHistory=*/false).last);
  if (op.getZeroInfinity())
    loss = g.select(g.compare(Comparison::Eq, loss, INFINITY), 0.0, loss);
  return {g.reshape(loss, getShape(op))};
}

static Values buildExpansion(GraphBuilder &g, CtcLossGradOp op) {
  Lattice lattice(g, op);
  Lattice::Sweep forward = lattice.sweep(1, /*keepsHistory=*/true);
  Lattice::Sweep backward = lattice.sweep(-1, /*keepsHistory=*/true);
  Value loss = lattice.getLoss(forward.last);
  // The share of all paths that is in each state, and so emits its class.
  Value shares =
      g.make<ExpOp>(g.add(g.add(forward.history, backward.history), loss));
  Value classes = g.make<BroadcastOp>(lattice.getClasses(), getShape(shares));
  Value probs = g.make<ExpOp>(g.toF32(op.getLogProbs()));
  Value grad = g.sub(
      probs, g.make<GatherGradOp>(probs.getType(), shares, classes, kStateDim));
  grad = g.select(g.compare(Comparison::Eq, loss, INFINITY),
                  op.getZeroInfinity() ? 0.0 : NAN,
                  g.mul(grad, lattice.perRow(op.getGrad())));
  Value frame = g.iota({getShape(op)[kFrameDim], 1}, 0);
  return {g.castLike(g.select(lattice.isRealFrame(frame), grad, 0.0), op)};
}

void attachCtcExpansions(MLIRContext &context) {
  attachExpansions<CtcLossGradOp, CtcLossOp>(context);
}

} // namespace shardwright::nn
