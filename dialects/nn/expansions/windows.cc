// The adjoint of sliding windows, written so that each element collects its
// terms. A scatter would need atomics, and would have no halo.
//
// Take windows of 3 taps with the stride 2, and cut the result into rows of 2.
// Taps 0 and 1 of window i land in row i, and tap 2 in row i + 1. So the rows
// are the sum of two shifted copies: of taps [0, 1], and of taps [2, none].

#include "shardwright/dialects/nn/expansions/windows.h"

#include "shardwright/dialects/nn/expansions/model.h"

using namespace mlir;

namespace shardwright::nn {

Value buildWindows(GraphBuilder &g, Value x, int64_t dim,
                   ArrayRef<Slide> slides) {
  Shape shape(getShape(x));
  llvm::copy(collect(slides, &Slide::count), shape.begin() + dim);
  shape.append(collect(slides, &Slide::taps));
  return buildSliding<WindowsOp>(g, getTensorType(x).clone(shape), slides, x,
                                 dim, g.builder.getZeroAttr(getElementType(x)));
}

Value interleave(GraphBuilder &g, Value x, int64_t dim, int64_t size) {
  Shape shape(getShape(x));
  shape[dim] *= shape[dim + 1];
  shape.erase(shape.begin() + dim + 1);
  return g.slice(g.reshape(x, shape), dim, 0, size);
}

/// Puts `step - 1` zeros after each element along `dim`.
static Value spaceOut(GraphBuilder &g, Value x, int64_t dim, int64_t step) {
  int64_t count = getShape(x)[dim];
  if (step == 1 || count == 1)
    return x;
  x = g.make<PadOp>(g.unsqueeze(x, dim + 1), dim + 1, 0, step - 1);
  return interleave(g, x, dim, count * step);
}

/// Along `dim` alone, whose taps are the last dimension of `x`.
static Value overlapAdd(GraphBuilder &g, Value x, int64_t dim,
                        const Slide &slide) {
  Shape order = getDimRange(0, getRank(x));
  std::rotate(order.begin() + dim + 1, order.end() - 1, order.end());
  x = g.make<TransposeOp>(x, order);
  Shape rows(getShape(x));
  rows[dim] = llvm::divideCeilSigned(slide.size, slide.stride);
  rows[dim + 1] = slide.stride;

  Value sum;
  for (int64_t first = 0, end = 0; first < slide.taps; first = end) {
    Landing landing(slide, first);
    while (end < slide.taps && Landing(slide, end).shift == landing.shift)
      ++end;
    Value taps =
        spaceOut(g, g.slice(x, dim + 1, first, end), dim + 1, slide.dilation);
    Value moved =
        buildWindows(g, taps, dim,
                     {{.count = rows[dim], .padding = landing.shift},
                      {.count = slide.stride, .padding = landing.phase}});
    Value term = g.toF32(g.reshape(moved, rows));
    sum = sum ? g.add(sum, term) : term;
  }
  return interleave(g, sum, dim, slide.size);
}

static Values buildExpansion(GraphBuilder &g, OverlapAddOp op) {
  Value x = op.getInput();
  SmallVector<Slide, 3> slides = op.getSlides();
  for (int64_t i : llvm::reverse(llvm::seq<int64_t>(std::ssize(slides))))
    x = overlapAdd(g, x, op.getDim() + i, slides[i]);
  return {g.castLike(x, op)};
}

void attachWindowExpansions(MLIRContext &context) {
  attachExpansions<OverlapAddOp>(context);
}

} // namespace shardwright::nn
