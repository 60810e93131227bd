#include "shardwright/dialects/nn/window_ops.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

#define GET_OP_CLASSES
#include "shardwright/dialects/nn/window_ops.cc.inc"

namespace shardwright::nn {

void NNDialect::registerWindowOps() {
  addOperations<
#define GET_OP_LIST
#include "shardwright/dialects/nn/window_ops.cc.inc"
      >();
}

/// The dimensions of `plain` and of `windowed` count from `first`, and the taps
/// are the last ones of `tapped`.
static SmallVector<Slide, 3> readSlides(auto op, int64_t first, Value plain,
                                        Value windowed, Value tapped) {
  SmallVector<Slide, 3> slides;
  size_t count = op.getStrides().size();
  for (size_t i = 0; i < count; ++i)
    slides.push_back({getShape(plain)[first + i], getShape(windowed)[first + i],
                      getShape(tapped).take_back(count)[i], op.getStrides()[i],
                      op.getDilations()[i], op.getPadding()[i]});
  return slides;
}

SmallVector<Slide, 3> WindowsOp::getSlides() {
  return readSlides(*this, getDim(), getInput(), getResult(), getResult());
}

SmallVector<Slide, 3> OverlapAddOp::getSlides() {
  return readSlides(*this, getDim(), getResult(), getInput(), getInput());
}

SmallVector<Slide, 3> ConvolutionOp::getSlides() {
  return readSlides(*this, 2, getInput(), getResult(), getWeight());
}

SmallVector<Slide, 3> ConvolutionTransposeOp::getSlides() {
  return readSlides(*this, 2, getResult(), getInput(), getWeight());
}

SmallVector<Slide, 3> ConvolutionWeightGradOp::getSlides() {
  return readSlides(*this, 2, getInput(), getGrad(), getResult());
}

std::optional<ConvolutionTensors> ConvolutionTensors::of(Operation *op) {
  if (auto own = dyn_cast<ConvolutionOp>(op))
    return {{own.getInput(), own.getWeight(), own, own.getSlides()}};
  if (auto own = dyn_cast<ConvolutionTransposeOp>(op))
    return {{own, own.getWeight(), own.getInput(), own.getSlides()}};
  if (auto own = dyn_cast<ConvolutionWeightGradOp>(op))
    return {{own.getInput(), own, own.getGrad(), own.getSlides()}};
  return std::nullopt;
}

static LogicalResult verifyLists(auto op) {
  size_t count = op.getStrides().size();
  if (count == 0 || op.getDilations().size() != count ||
      op.getPadding().size() != count)
    return op.emitOpError("needs a stride, a dilation and a padding for each "
                          "of one or more dimensions");
  return success();
}

/// The bounds keep every position in a window within 64 bits.
static LogicalResult verifySlides(Operation *op, ArrayRef<Slide> slides) {
  constexpr int64_t kMaxStep = int64_t{1} << 24, kMaxSize = int64_t{1} << 36;
  for (const Slide &slide : slides) {
    if (std::min(slide.stride, slide.dilation) < 1 ||
        std::max(slide.stride, slide.dilation) > kMaxStep)
      return op->emitOpError("needs strides and dilations from 1 to ")
             << kMaxStep;
    if (std::min({slide.size, slide.count, slide.taps}) < 1)
      return op->emitOpError("needs at least one element, one window and one "
                             "tap in each dimension");
    if (slide.padding < -kMaxSize ||
        std::max({slide.size, slide.count, slide.taps, slide.padding}) >
            kMaxSize)
      return op->emitOpError("has windows that reach too far");
  }
  return success();
}

static LogicalResult verifyWindows(auto op, Value plain, Value windowed) {
  if (failed(verifyLists(op)) || failed(verifyDim(op, op.getDim(), plain)))
    return failure();
  int64_t count = std::ssize(op.getStrides()), rank = getRank(plain);
  if (op.getDim() + count > rank)
    return op.emitOpError("has more strides than dimensions from ")
           << op.getDim() << " on";
  Shape dims = getDimRange(op.getDim(), op.getDim() + count);
  if (getRank(windowed) != rank + count ||
      dropDims(getShape(windowed).take_front(rank), dims) !=
          dropDims(getShape(plain), dims))
    return op.emitOpError("needs windows that have the other dimensions of ")
           << plain.getType() << ", and then " << count << " of taps";
  return verifySlides(op, op.getSlides());
}

LogicalResult WindowsOp::verify() {
  if (!isa<FloatAttr, IntegerAttr>(getValue()) ||
      getValue().getType() != getElementType(getInput()))
    return emitOpError("needs a value of type ") << getElementType(getInput());
  return verifyWindows(*this, getInput(), getResult());
}

LogicalResult OverlapAddOp::verify() {
  return verifyWindows(*this, getResult(), getInput());
}

static LogicalResult verifyConvolution(auto op) {
  if (failed(verifyLists(op)))
    return failure();
  int64_t rank = std::ssize(op.getStrides()) + 2;
  if (rank > 5)
    return op.emitOpError("slides along at most three dimensions");
  for (Value value : {op->getOperand(0), op->getOperand(1), Value(op)})
    if (getRank(value) != rank)
      return op.emitOpError("needs tensors of rank ")
             << rank << ", two more than it has strides";
  ConvolutionTensors tensors = *ConvolutionTensors::of(op);
  ArrayRef<int64_t> image = getShape(tensors.image),
                    weight = getShape(tensors.weight),
                    features = getShape(tensors.features);
  if (std::min({image[1], weight[0], weight[1]}) < 1 ||
      image[1] % weight[1] != 0 || weight[0] % tensors.getGroups() != 0)
    return op.emitOpError("cannot form groups of ")
           << image[1] << " channels for " << weight[0] << " filters of "
           << weight[1] << " channels each";
  if (features[0] != image[0] || features[1] != weight[0])
    return op.emitOpError("needs a batch of ")
           << image[0] << " and " << weight[0] << " channels in "
           << tensors.features.getType();
  return verifySlides(op, tensors.slides);
}

LogicalResult ConvolutionOp::verify() { return verifyConvolution(*this); }

LogicalResult ConvolutionTransposeOp::verify() {
  return verifyConvolution(*this);
}

LogicalResult ConvolutionWeightGradOp::verify() {
  return verifyConvolution(*this);
}

} // namespace shardwright::nn
