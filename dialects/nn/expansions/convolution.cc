// A convolution, and its weight's gradient, as products with the matrix of its
// windows. That matrix repeats each element once for each tap, so it is made a
// tile at a time.

#include "shardwright/dialects/nn/expansions/model.h"
#include "shardwright/dialects/nn/expansions/windows.h"
#include "shardwright/dialects/spmd/position.h"

using namespace mlir;

namespace shardwright::nn {
namespace {

/// A tile has at most twice the elements of the image and the features, or so
/// many if that is more.
constexpr int64_t kMinTileElements = int64_t{1} << 22;

/// A convolution's tensors as the operands of einsums. Several groups get a
/// dimension of their own.
class Product {
public:
  Product(GraphBuilder &g, Operation *op)
      : g(g), tensors(*ConvolutionTensors::of(op)), groups(tensors.getGroups()),
        firstSlide(groups > 1 ? 3 : 2) {
    std::string group = groups > 1 ? "g" : "";
    std::string places = std::string("xyz").substr(0, tensors.slides.size());
    std::string taps = std::string("uvw").substr(0, tensors.slides.size());
    windowsTerm = "n" + group + "c" + places + taps;
    weightTerm = group + "fc" + taps;
    featuresTerm = "n" + group + "f" + places;
    chooseTiles();
  }

  Value computeFeatures() {
    std::string equation = windowsTerm + "," + weightTerm + "->" + featuresTerm;
    Value weight = separateGroups(tensors.weight, 0);
    Values tiles;
    forEachTile([&](Value windows, int64_t, int64_t) {
      tiles.push_back(g.make<EinsumOp>(equation, windows, weight));
    });
    return g.reshape(g.make<ConcatOp>(tiles, tiledDim),
                     getShape(tensors.features));
  }

  Value computeWeight() {
    std::string equation = windowsTerm + "," + featuresTerm + "->" + weightTerm;
    Value features = separateGroups(tensors.features, 1), sum;
    Type type = tile < extent ? g.builder.getF32Type() : Type();
    forEachTile([&](Value windows, int64_t start, int64_t stop) {
      Value term = g.make<EinsumOp>(
          equation, windows, g.slice(features, tiledDim, start, stop), type);
      sum = sum ? g.add(sum, term) : term;
    });
    return g.reshape(g.castLike(sum, features), getShape(tensors.weight));
  }

private:
  Value separateGroups(Value x, int64_t dim) {
    if (groups == 1)
      return x;
    Shape shape(getShape(x));
    shape[dim] /= groups;
    shape.insert(shape.begin() + dim, groups);
    return g.reshape(x, shape);
  }

  /// Cuts the batch if that is long enough, and else the longest dimension.
  void chooseTiles() {
    auto count = [](Value x) {
      return static_cast<double>(getTensorType(x).getNumElements());
    };
    double elements = count(tensors.features) * count(tensors.weight) /
                      static_cast<double>(getShape(tensors.weight)[0]) /
                      static_cast<double>(tensors.getFilters());
    double room = std::max<double>(
        kMinTileElements, 2 * (count(tensors.image) + count(tensors.features)));
    // The windows of a single filter are never stored.
    auto tiles = tensors.getFilters() == 1
                     ? 1
                     : static_cast<int64_t>(std::ceil(elements / room));
    extent = getShape(tensors.image)[0];
    if (extent < tiles)
      for (auto [i, slide] : llvm::enumerate(tensors.slides))
        if (slide.count > extent) {
          extent = slide.count;
          tiledDim = firstSlide + static_cast<int64_t>(i);
        }
    tile = llvm::divideCeilSigned(extent, tiles);
  }

  void forEachTile(function_ref<void(Value, int64_t, int64_t)> visit) {
    Value image = separateGroups(tensors.image, 1);
    for (int64_t start = 0; start < extent; start += tile) {
      int64_t stop = std::min(start + tile, extent);
      SmallVector<Slide, 3> slides = tensors.slides;
      if (tiledDim > 0) {
        Slide &cut = slides[tiledDim - firstSlide];
        cut.count = stop - start;
        cut.padding -= start * cut.stride;
      }
      Value part = tiledDim > 0 ? image : g.slice(image, 0, start, stop);
      visit(buildWindows(g, part, firstSlide, slides), start, stop);
    }
  }

  GraphBuilder &g;
  ConvolutionTensors tensors;
  int64_t groups, firstSlide;
  std::string windowsTerm, weightTerm, featuresTerm;
  /// Tiles have `tile` of the `extent` indices of one dimension.
  int64_t tiledDim = 0, extent = 1, tile = 1;
};

} // namespace

static Values buildExpansion(GraphBuilder &g, ConvolutionOp op) {
  if (getShape(op)[0] == 0)
    return {g.fill(op.getType(), 0)};
  return {Product(g, op).computeFeatures()};
}

/// `x` with zeros from index `end` of `dim` on.
static Value clearFrom(GraphBuilder &g, Value x, int64_t dim, Value end) {
  return g.select(g.compare(Comparison::Lt, g.iota(getShape(x), dim), end), x,
                  0.0);
}

/// On an uneven shard, the windows in the padding and their gradients may both
/// hold NaN. The op is then restated on operands that have zeros there.
static Values buildExpansion(GraphBuilder &g, ConvolutionWeightGradOp op) {
  Value image = op.getInput(), grad = op.getGrad();
  if (getShape(image)[0] == 0)
    return {g.fill(op.getType(), 0)};
  spmd::ShardView shard = spmd::Position(op).operand(1);
  SmallVector<Slide, 3> slides = op.getSlides();
  for (int64_t dim : llvm::seq<int64_t>(2, getRank(grad))) {
    if (!shard.isPadded(dim))
      continue;
    const Slide &slide = slides[dim - 2];
    Value count = g.fromIndex(shard.buildExtent(g.builder, g.loc, dim));
    Value end = g.add(g.mul(count, g.integer(slide.stride)),
                      g.integer(slide.getSpan() - slide.stride));
    grad = clearFrom(g, grad, dim, count);
    image =
        clearFrom(g, image, dim,
                  g.select(g.compare(Comparison::Gt, count, 0.0), end, count));
  }
  if (grad == op.getGrad())
    return {Product(g, op).computeWeight()};
  return {buildSliding<ConvolutionWeightGradOp>(g, op.getType(), slides, image,
                                                grad)};
}

void attachConvolutionExpansions(MLIRContext &context) {
  attachExpansions<ConvolutionOp, ConvolutionWeightGradOp>(context);
  attachTransposedConvolutionExpansion(context);
}

} // namespace shardwright::nn
