#include "shardwright/passes/codegen/cpu/convolution.h"

#include "shardwright/dialects/nn/window_ops.h"
#include "shardwright/dialects/spmd/position.h"
#include "shardwright/passes/codegen/bundle/signature.h"

using namespace mlir;

namespace shardwright::cpu {

/// Whether every window has a part of the image, and no further one would fit.
static bool isRegular(const nn::Slide &slide) {
  return slide.padding >= 0 && slide.getTrailing() > -slide.stride &&
         std::max(slide.padding, slide.getTrailing()) < slide.getSpan();
}

/// Whether it embeds patches, which is a plain product.
static bool cutsPatches(ArrayRef<nn::Slide> slides) {
  return llvm::all_of(slides,
                      [](const nn::Slide &slide) {
                        return slide.taps == slide.stride &&
                               slide.padding == 0 && slide.dilation == 1;
                      }) &&
         llvm::any_of(slides,
                      [](const nn::Slide &slide) { return slide.taps > 1; });
}

/// Whether the expansion must first clear the padding of an uneven shard.
static bool sumsPadding(Operation *op) {
  if (!isa<nn::ConvolutionWeightGradOp>(op))
    return false;
  spmd::ShardView shard = spmd::Position(op).operand(1);
  return llvm::any_of(llvm::seq<int64_t>(2, nn::getRank(op->getResult(0))),
                      [&](int64_t dim) { return shard.isPadded(dim); });
}

ArrayAttr findConvolutionKernel(Operation *op) {
  std::optional<nn::ConvolutionTensors> tensors =
      nn::ConvolutionTensors::of(op);
  if (!tensors || !llvm::all_of(tensors->slides, isRegular) ||
      cutsPatches(tensors->slides) || sumsPadding(op))
    return nullptr;
  // The library's indices have 32 bits.
  for (Value tensor : {tensors->image, tensors->weight, tensors->features})
    if (int64_t count = nn::getTensorType(tensor).getNumElements();
        count == 0 || count > INT32_MAX / 4)
      return nullptr;
  return Builder(op).getStrArrayAttr({"", kConvolutionKind});
}

FailureOr<runtime::Convolution> describeConvolution(exec::BuiltinOp op) {
  using runtime::Convolution;
  auto refuse = [&] { return op.emitOpError("describes no convolution"); };
  SmallVector<exec::View> views = op.getViews();
  auto getShape = [&](StringRef name) {
    auto *view =
        llvm::find_if(views, [&](auto &own) { return own.name == name; });
    return view == views.end() ? ArrayRef<int64_t>() : view->type.getShape();
  };
  ArrayRef<int64_t> image = getShape("image"), weight = getShape("weight"),
                    features = getShape("features");
  if (views.size() != 3 || image.size() < 3 || weight.size() != image.size() ||
      features.size() != image.size() || weight[1] < 1 || image[1] < weight[1])
    return refuse();
  std::optional<runtime::ElementType> type =
      emit::getElementType(views.back().type);
  if (!type)
    return refuse();

  int64_t groups = image[1] / weight[1];
  Convolution problem{.type = *type,
                      .batch = image[0],
                      .groups = groups,
                      .channels = weight[1],
                      .filters = weight[0] / groups};
  if (views.back().name != "features")
    problem.computes = views.back().name == "image"
                           ? Convolution::Computes::Image
                           : Convolution::Computes::Weight;
  for (size_t dim = 2; dim < image.size(); ++dim) {
    auto read = [&](StringRef list) {
      auto number =
          op.getGiven().getAs<IntegerAttr>((list + "." + Twine(dim - 2)).str());
      return number ? number.getInt() : -1;
    };
    problem.dimensions.push_back({image[dim], features[dim], weight[dim],
                                  read("strides"), read("dilations"),
                                  read("padding")});
  }
  if (!runtime::countBufferBytes(problem).ok())
    return refuse();
  return problem;
}

} // namespace shardwright::cpu
