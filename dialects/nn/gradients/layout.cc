// The gradient of a movement of data moves it back.

#include "shardwright/dialects/nn/gradients/model.h"

using namespace mlir;

namespace shardwright::nn {

static void differentiate(Backward &b, BroadcastOp op, Value grad) {
  Shape kept;
  for (auto [size, dim] :
       llvm::zip_equal(getShape(op.getInput()), op.getDims()))
    if (size == getShape(grad)[dim])
      kept.push_back(dim);
  Value sum = b.sum(grad, dropDims(getDimRange(0, getRank(grad)), kept));
  b.give(op.getInput(), b.reshape(sum, getShape(op.getInput())));
}

static void differentiate(Backward &b, ReshapeOp op, Value grad) {
  b.give(op.getInput(), b.reshape(grad, getShape(op.getInput())));
}

static void differentiate(Backward &b, TransposeOp op, Value grad) {
  Shape inverse(getRank(grad));
  for (auto [to, from] : llvm::enumerate(op.getPermutation()))
    inverse[from] = static_cast<int64_t>(to);
  b.give(op.getInput(), b.make<TransposeOp>(grad, inverse));
}

/// Puts `step - 1` zeros between neighbours along `dim`.
static Value dilate(Backward &b, Value x, int64_t dim, int64_t step) {
  Shape shape(getShape(x));
  int64_t count = shape[dim];
  if (step == 1 || count <= 1)
    return x;
  Shape columns = shape;
  columns.insert(columns.begin() + dim + 1, 1);
  x = b.make<PadOp>(b.reshape(x, columns), dim + 1, 0, step - 1);
  shape[dim] *= step;
  return b.slice(b.reshape(x, shape), dim, 0, (count - 1) * step + 1);
}

static void differentiate(Backward &b, SliceOp op, Value grad) {
  int64_t dim = op.getDim();
  grad = dilate(b, grad, dim, op.getStep());
  int64_t after =
      getShape(op.getInput())[dim] - op.getStart() - getShape(grad)[dim];
  b.give(op.getInput(), b.make<PadOp>(grad, dim, op.getStart(), after));
}

static void differentiate(Backward &b, ConcatOp op, Value grad) {
  int64_t start = 0;
  for (Value input : op.getInputs()) {
    int64_t stop = start + getShape(input)[op.getDim()];
    b.give(input, b.slice(grad, op.getDim(), start, stop));
    start = stop;
  }
}

static void differentiate(Backward &b, PadOp op, Value grad) {
  int64_t stop = getShape(grad)[op.getDim()] - op.getHigh();
  b.give(op.getInput(), b.slice(grad, op.getDim(), op.getLow(), stop));
}

static void differentiate(Backward &b, DynamicSliceOp op, Value grad) {
  Value zeros = b.fill(op.getInput().getType(), 0);
  b.give(op.getInput(),
         b.make<DynamicUpdateOp>(op.getInput().getType(), zeros, grad,
                                 op.getOffset(), op.getDim()));
}

static void differentiate(Backward &b, DynamicUpdateOp op, Value grad) {
  int64_t dim = op.getDim();
  Value update = op.getUpdate();
  b.give(update, b.make<DynamicSliceOp>(grad, op.getOffset(), dim,
                                        getShape(update)[dim]));
  Value zeros = b.fill(update.getType(), 0);
  b.give(op.getInput(), b.make<DynamicUpdateOp>(op.getInput().getType(), grad,
                                                zeros, op.getOffset(), dim));
}

void attachLayoutGradients(MLIRContext &context) {
  attachGradients<BroadcastOp, ConcatOp, DynamicSliceOp, DynamicUpdateOp, PadOp,
                  ReshapeOp, SliceOp, TransposeOp>(context);
}

} // namespace shardwright::nn
