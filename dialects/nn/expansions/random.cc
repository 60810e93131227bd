// Draws and dropout.

#include "shardwright/dialects/nn/expansions/random.h"
#include "shardwright/dialects/nn/expansions/model.h"
#include "shardwright/dialects/nn/neural_ops.h"

using namespace mlir;

namespace shardwright::nn {

Window::Window(GraphBuilder &g, const spmd::ShardView &view,
               ArrayRef<int64_t> local)
    : globalShape(view.globalShape()), shape(local), offsets(local.size()),
      origins(local.size()) {
  for (int64_t dim = 0; dim < std::ssize(local); ++dim)
    if (view.isSplit(dim))
      offsets[dim] = view.buildOffset(g.builder, g.loc, dim);
}

Value Window::buildCoordinates(GraphBuilder &g, int64_t dim) const {
  Shape line(shape.size() - dim, 1);
  line.front() = shape[dim];
  Value coordinates = g.iota(line, 0, offsets[dim]);
  return origins[dim] ? g.add(coordinates, origins[dim]) : coordinates;
}

Value buildRandomBits(GraphBuilder &g, const Window &window, Value key,
                      int64_t seed, int64_t stream) {
  Value index = g.integer(0);
  auto getElement = [&](int64_t position) {
    return g.castLike(g.reshape(g.slice(key, 0, position, position + 1), {}),
                      index);
  };
  auto countElementsFrom = [&](int64_t dim) {
    return g.integer(ShapedType::getNumElements(
        ArrayRef(window.globalShape).drop_front(dim)));
  };
  // The constant factor comes last, where a back end can see that it is there.
  int64_t sized = countRealSizes(key);
  for (int64_t dim = 0; dim < sized; ++dim) {
    Value size = getElement(getShape(key).front() - sized + dim);
    index = g.add(g.mul(index, size), window.buildCoordinates(g, dim));
  }
  if (sized > 0)
    index = g.mul(index, countElementsFrom(sized));
  for (int64_t dim = sized; dim < std::ssize(window.shape); ++dim) {
    Value stride = countElementsFrom(dim + 1);
    index = g.add(index, g.mul(window.buildCoordinates(g, dim), stride));
  }
  Value own = !holdsKey(key) ? g.integer(seed)
              : sized > 0    ? getElement(0)
                             : g.castLike(key, index);
  return g.create<RandomBitsOp>(
      RankedTensorType::get(window.shape, g.builder.getI32Type()), own, index,
      stream);
}

Value buildKeepMask(GraphBuilder &g, Value bits, double p) {
  // The bits are signed, so they start at -2^31.
  return g.compare(Comparison::Ge, bits, std::floor(p * 0x1p32) - 0x1p31);
}

static Values buildExpansion(GraphBuilder &g, UniformOp op) {
  Window window(g, spmd::Position(op).result(0), getShape(op));
  Value bits = buildRandomBits(g, window, op.getKey(), op.getSeed().value_or(0),
                               op.getStream());
  Value low = g.make<AndOp>(bits, g.scalar(getElementType(bits), 0x1p24 - 1));
  return {g.mul(g.toF32(low), 0x1p-24)};
}

/// `-log(-log(1 - u))` for a uniform `u`. The large values decide a draw among
/// many classes, so they come from `u` near 0, where floats are dense.
static Value buildGumbelNoise(GraphBuilder &g, Value bits) {
  Value low = g.make<AndOp>(bits, g.scalar(getElementType(bits), 0x1p31 - 1));
  Value u = g.mul(g.add(g.toF32(low), 0.5), 0x1p-31);
  Value rest =
      g.make<MaximumOp>(g.sub(1.0, u), g.scalar(getElementType(u), 0x1p-25));
  Value series = g.mul(u, g.add(g.mul(u, g.add(g.div(u, 3.0), 0.5)), 1.0));
  Value wait = g.select(g.compare(Comparison::Lt, u, 0x1p-6), series,
                        g.make<NegOp>(g.make<LogOp>(rest)));
  return g.make<NegOp>(g.make<LogOp>(wait));
}

static Values buildExpansion(GraphBuilder &g, CategoricalOp op) {
  Value logits = op.getLogits();
  Window window(g, spmd::Position(op).operand(0), getShape(logits));
  Value bits = buildRandomBits(g, window, op.getKey(), 0, op.getStream());
  Value scores = g.add(g.toF32(logits), buildGumbelNoise(g, bits));
  int64_t last = getRank(logits) - 1, draws = getShape(op).back();
  if (draws != 1)
    return {g.create<TopKOp>(scores, last, draws).getIndices()};
  Value winner = g.make<ArgmaxOp>(op.getType().clone(getShape(op).drop_back()),
                                  scores, last);
  return {g.reshape(winner, getShape(op))};
}

/// Dropout is linear given its mask, so this is also its gradient.
template <typename OpT>
static Value applyMask(GraphBuilder &g, OpT op, Value x, Value mask) {
  auto scale = [&](double factor) {
    return factor == 1 ? x : g.castLike(g.mul(g.toF32(x), factor), x);
  };
  double kept = 1 - op.getP();
  bool upscales = op.getMode() == DropoutMode::UpscaleInTrain;
  if (op.getIsTest())
    return scale(upscales ? 1 : kept);
  return g.select(mask, scale(upscales && kept > 0 ? 1 / kept : 1), 0.0);
}

static Value buildMask(GraphBuilder &g, DropoutOp op) {
  if (op.getIsTest() || op.getP() == 0)
    return g.fill(op.getMask().getType(), 1);
  if (op.getP() == 1)
    return g.fill(op.getMask().getType(), 0);
  Window window(g, spmd::Position(op).result(0), getShape(op.getInput()));
  Value bits =
      buildRandomBits(g, window, op.getKey(), op.getSeed(), op.getStream());
  return buildKeepMask(g, bits, op.getP());
}

static Values buildExpansion(GraphBuilder &g, DropoutOp op) {
  Value mask = buildMask(g, op);
  return {applyMask(g, op, op.getInput(), mask), mask};
}

static Values buildExpansion(GraphBuilder &g, DropoutGradOp op) {
  return {applyMask(g, op, op.getGrad(), op.getMask())};
}

void attachRandomExpansions(MLIRContext &context) {
  attachExpansions<CategoricalOp, DropoutGradOp, DropoutOp, UniformOp>(context);
}

} // namespace shardwright::nn
