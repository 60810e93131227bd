// Sliding windows and convolutions, whose gradients are ops of the same family.

#include "shardwright/dialects/nn/expansions/windows.h"
#include "shardwright/dialects/nn/gradients/model.h"

using namespace mlir;

namespace shardwright::nn {

static void differentiate(Backward &b, WindowsOp op, Value grad) {
  Value x = op.getInput();
  b.give(x, buildSliding<OverlapAddOp>(b, x.getType(), op.getSlides(), grad,
                                       op.getDim()));
}

static void differentiate(Backward &b, OverlapAddOp op, Value grad) {
  b.give(op.getInput(), buildWindows(b, grad, op.getDim(), op.getSlides()));
}

/// With `grad` in the result's place, an operand's gradient is the op that
/// computes that tensor from the other two.
static void differentiateConvolution(Backward &b, Operation *op, Value grad) {
  auto [image, weight, features, slides] = *ConvolutionTensors::of(op);
  auto known = [&](Value x) { return x == op->getResult(0) ? grad : x; };
  auto wants = [&](Value x) { return x != op->getResult(0) && b.wants(x); };
  if (wants(image))
    b.give(image, buildSliding<ConvolutionTransposeOp>(b, image.getType(),
                                                       slides, known(features),
                                                       known(weight)));
  if (wants(features))
    b.give(features, buildSliding<ConvolutionOp>(b, features.getType(), slides,
                                                 known(image), known(weight)));
  if (wants(weight))
    b.give(weight, buildSliding<ConvolutionWeightGradOp>(b, weight.getType(),
                                                         slides, known(image),
                                                         known(features)));
}

template <typename OpT>
  requires llvm::is_one_of<OpT, ConvolutionOp, ConvolutionTransposeOp,
                           ConvolutionWeightGradOp>::value
static void differentiate(Backward &b, OpT op, Value grad) {
  differentiateConvolution(b, op, grad);
}

void attachWindowGradients(MLIRContext &context) {
  attachGradients<ConvolutionOp, ConvolutionTransposeOp,
                  ConvolutionWeightGradOp, OverlapAddOp, WindowsOp>(context);
}

} // namespace shardwright::nn
