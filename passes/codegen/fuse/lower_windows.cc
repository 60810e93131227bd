// Sliding windows, and the convolutions that a target keeps whole.

#include "shardwright/passes/codegen/fuse/lowering.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "shardwright/passes/codegen/fuse/builtins.h"
#include "shardwright/passes/codegen/fuse/convolution_order.h"

using namespace mlir;

namespace shardwright::fuse {

/// Windows are never stored here, since they repeat their input. A product that
/// needs them in memory makes a copy that lives only so long.
void Lowering::lower(nn::WindowsOp op) {
  const Expression *input = getView(op.getInput());
  SmallVector<nn::Slide, 3> slides = op.getSlides();
  auto slideAlong = [&](Layout layout) {
    for (auto [i, slide] : llvm::enumerate(slides)) {
      int64_t dimension = op.getDim() + static_cast<int64_t>(i);
      layout.strides.push_back(layout.strides[dimension] * slide.dilation);
      layout = layout.slice(dimension, -slide.padding, slide.stride);
    }
    return layout;
  };

  SmallVector<const Expression *> conditions;
  bool overlaps = false;
  for (auto [i, slide] : llvm::enumerate(slides)) {
    overlaps |= slide.count > 1 && slide.getSpan() > slide.stride;
    if (slide.padding <= 0 && slide.getTrailing() <= 0)
      continue;
    Layout coordinate{Shape(input->layout.strides.size(), 0)};
    coordinate.strides[op.getDim() + i] = 1;
    conditions.push_back(
        isInRange(pool.index(slideAlong(coordinate)), slide.size));
  }
  Layout layout = slideAlong(input->layout);
  // Users take it that a view has each element of its buffer at most once, but
  // for broadcasts.
  if (conditions.empty() && !overlaps) {
    values[op] = pool.load(input->buffer, layout);
    return;
  }
  const Expression *inside =
      pool.compute(conditions, [](ImplicitLocOpBuilder &b, ValueRange x) {
        Value all = b.create<arith::ConstantOp>(b.getBoolAttr(true));
        for (Value condition : x)
          all = b.createOrFold<arith::AndIOp>(condition, all);
        return all;
      });
  values[op] =
      pool.compute({inside, pool.load(input->buffer, layout, nullptr, inside),
                    pool.constant(op.getValue())},
                   [](ImplicitLocOpBuilder &b, ValueRange x) {
                     return b.createOrFold<arith::SelectOp>(x[0], x[1], x[2]);
                   });
}

/// The names of the two inputs and the result, as runtime/bundle/convolution.h
/// has them. Empty if `op` stands for no convolution.
static SmallVector<StringRef, 3> nameTensors(nn::KernelCallOp op) {
  if (op.getOpName() == nn::ConvolutionOp::getOperationName())
    return {"image", "weight", "features"};
  if (op.getOpName() == nn::ConvolutionTransposeOp::getOperationName())
    return {"features", "weight", "image"};
  if (op.getOpName() == nn::ConvolutionWeightGradOp::getOperationName())
    return {"image", "features", "weight"};
  return {};
}

std::optional<Order> getConvolutionOrder(nn::KernelCallOp op, unsigned tensor) {
  SmallVector<StringRef, 3> names = nameTensors(op);
  if (names.empty() || op.getInputs().size() != 2 || op.getNumResults() != 1 ||
      tensor > 2)
    return std::nullopt;
  int64_t rank =
      nn::getRank(tensor < 2 ? op.getInputs()[tensor] : op.getResult(0));
  Order order = getRowMajorOrder(rank);
  if (names[tensor] != "weight" && rank > 2)
    std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

static bool isDense(const Expression *view, ArrayRef<int64_t> shape,
                    ArrayRef<int64_t> order) {
  if (!hasLinearOffset(view))
    return false;
  Runs runs =
      view->layout.transpose(order).getRuns(applyPermutation(shape, order));
  return runs.empty() || (runs.size() == 1 && runs.front().stride == 1);
}

LogicalResult Lowering::lowerConvolution(nn::KernelCallOp op) {
  SmallVector<StringRef, 3> names = nameTensors(op);
  SmallVector<NamedView> read;
  for (auto [index, input] : llvm::enumerate(op.getInputs())) {
    Order order = *getConvolutionOrder(op, index);
    const Expression *view = get(input);
    if (!isDense(view, nn::getShape(input), order)) {
      view = copy(input, order);
      // The gradients read the same tensors in the same order.
      if (input.getParentBlock() == op->getBlock())
        values[input] = view;
    }
    read.push_back(
        {names[index], nn::getTensorType(input), {view->buffer, view->layout}});
  }
  flush();
  // The manifest lists the weight before the features.
  if (names[0] == "features")
    std::swap(read[0], read[1]);

  Value result = op.getResult(0);
  RankedTensorType type = nn::getTensorType(result);
  NamedView written = {names[2], type,
                       allocate(type, *getConvolutionOrder(op, 2))};
  buildBuiltin(builder, op.getLoc(), "convolution", {{}, op.getGiven()}, read,
               written);
  values[result] = pool.load(written.place.buffer, written.place.layout);
  return success();
}

} // namespace shardwright::fuse
