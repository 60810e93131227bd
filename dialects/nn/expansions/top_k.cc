// Top-k and sorting, in core ops.
//
// In a short row, an element's place is the number of those that beat it. A
// longer one goes through a sorting network. For a small k, a long row is first
// cut into groups. The best k elements lie in the k groups with the best
// winners, so only those groups are compared in full, and finding them is a
// top-k of a shorter row.

#include "shardwright/dialects/nn/expansions/loop.h"
#include "shardwright/dialects/spmd/mesh.h"
#include "shardwright/dialects/spmd/ops.h"

#include <cmath>

using namespace mlir;

namespace shardwright::nn {
namespace {

/// How many elements are compared in full, unless k is over half of that. Up to
/// here, all pairs cost less than the many passes of a network.
constexpr int64_t kCandidates = 256;

/// Rows along the last dimension, in a total order: the larger key wins, and
/// then the smaller tie. No key is NaN, and a row's ties are distinct.
struct Entries {
  Value keys, ties;
};

} // namespace

/// The lowest number of a type, or the highest, which for floats is NaN.
static TypedAttr getExtreme(Type type, bool highest) {
  if (isa<FloatType>(type))
    return FloatAttr::get(type, highest ? NAN : -INFINITY);
  unsigned width = type.getIntOrFloatBitWidth();
  return IntegerAttr::get(type, highest ? APInt::getSignedMaxValue(width)
                                        : APInt::getSignedMinValue(width));
}

/// Makes `dim` into `outer` x `inner`, after filling it up with an extreme.
static Value cut(GraphBuilder &g, Value x, int64_t dim, int64_t outer,
                 int64_t inner, bool highest) {
  Shape shape(getShape(x));
  x = g.make<PadOp>(x, dim, 0, outer * inner - shape[dim],
                    getExtreme(getElementType(x), highest));
  shape[dim] = inner;
  shape.insert(shape.begin() + dim, outer);
  return g.reshape(x, shape);
}

/// Makes one dimension of `dim` and the next.
static Value join(GraphBuilder &g, Value x, int64_t dim) {
  Shape shape = dropDims(getShape(x), dim);
  shape[dim] *= getShape(x)[dim];
  return g.reshape(x, shape);
}

static Value beats(GraphBuilder &g, Entries lhs, Entries rhs) {
  return g.make<OrOp>(
      g.compare(Comparison::Gt, lhs.keys, rhs.keys),
      g.make<AndOp>(g.compare(Comparison::Eq, lhs.keys, rhs.keys),
                    g.compare(Comparison::Lt, lhs.ties, rhs.ties)));
}

/// The positions of each row's best `k` entries, the best first.
static Value findByCounting(GraphBuilder &g, Entries row, int64_t k) {
  int64_t last = getRank(row.keys) - 1;
  auto along = [&](int64_t dim) -> Entries {
    return {g.unsqueeze(row.keys, dim), g.unsqueeze(row.ties, dim)};
  };
  Entries others = along(last);
  Value beaten = beats(g, others, along(last + 1));
  Value places = g.sum(g.castLike(beaten, row.ties), last + 1);
  Value isAt = g.compare(Comparison::Eq, g.unsqueeze(places, last),
                         g.castLike(g.iota({k, 1}, 0), places));
  Value positions = g.castLike(g.iota(getShape(places).back(), 0), places);
  return g.sum(g.select(isAt, positions, 0.0), last + 1);
}

/// The same by Batcher's bitonic network, whose passes are a loop. In a pass,
/// position i meets position `i ^ mask`, and the lower of the two takes the
/// better entry. So entries beyond the row's end would stay there, and a row of
/// any length needs no padding.
static Value findByNetwork(GraphBuilder &g, Entries row, int64_t k) {
  int64_t last = getRank(row.keys) - 1, size = getShape(row.keys).back();
  // The first pass on a pair of sorted runs reads the second one backwards.
  SmallVector<int64_t> masks;
  for (int64_t run = 1; run < size; run *= 2) {
    masks.push_back(2 * run - 1);
    for (int64_t distance = run / 2; distance > 0; distance /= 2)
      masks.push_back(distance);
  }
  Value table =
      g.create<ConstantOp>(cast<DenseElementsAttr>(DenseElementsAttr::get(
          RankedTensorType::get({std::ssize(masks)}, g.builder.getI64Type()),
          ArrayRef(masks))));
  Values state = {row.keys, row.ties,
                  g.castLike(g.iota(getShape(row.keys), last), row.ties)};
  buildLoop(g, std::ssize(masks), 1, state, [&](Value pass, Values &own) {
    Value place = g.iota(getShape(row.keys), last);
    Value partner =
        g.make<XorOp>(place, g.make<DynamicSliceOp>(table, pass, 0, 1));
    Values other;
    for (Value x : own)
      other.push_back(g.make<GatherOp>(x, partner, last));
    Value isBeaten = beats(g, {other[0], other[1]}, {own[0], own[1]});
    Value swaps = g.make<AndOp>(
        g.compare(Comparison::Lt, partner, g.integer(size)),
        g.make<XorOp>(isBeaten, g.compare(Comparison::Gt, place, partner)));
    for (auto [mine, theirs] : llvm::zip(own, other))
      mine = g.select(swaps, theirs, mine);
  });
  return g.slice(state.back(), last, 0, k);
}

static Value findInFull(GraphBuilder &g, Entries row, int64_t k) {
  return getShape(row.keys).back() <= kCandidates ? findByCounting(g, row, k)
                                                  : findByNetwork(g, row, k);
}

static Value findBest(GraphBuilder &g, Entries row, int64_t k) {
  int64_t last = getRank(row.keys) - 1, size = getShape(row.keys).back();
  int64_t members = std::max<int64_t>(kCandidates / k, 2);
  if (size <= members * k)
    return findInFull(g, row, k);

  // Neighbours go to different groups, so that vectors can take several groups.
  int64_t groups = llvm::divideCeilSigned(size, members);
  Value keys = cut(g, row.keys, last, members, groups, /*highest=*/false);
  Value ties = cut(g, row.ties, last, members, groups, /*highest=*/true);
  Value best = g.max(keys, last);
  Value isBest = g.compare(Comparison::Eq, keys, g.unsqueeze(best, last));
  Value loser = g.create<ConstantOp>(getTensorType(ties).clone(Shape()),
                                     getExtreme(getElementType(ties), true));
  Value first =
      g.make<ReduceOp>(ReduceKind::Min, g.select(isBest, ties, loser), last);

  Value chosen = g.unsqueeze(findBest(g, {best, first}, k), last);
  Value starts = g.mul(g.iota({members, 1}, 0), g.integer(groups));
  Value candidates = join(g, g.add(chosen, g.castLike(starts, chosen)), last);
  auto pick = [&](Value x) {
    return g.make<GatherOp>(join(g, x, last), candidates, last);
  };
  return g.make<GatherOp>(candidates,
                          findInFull(g, {pick(keys), pick(ties)}, k), last);
}

/// The order that `op` asks for, on `x`, whose last dimension is the op's.
static Entries buildEntries(GraphBuilder &g, TopKOp op, Value x) {
  int64_t size = getShape(x).back();
  Value ties = g.iota(getShape(x), getRank(x) - 1);
  if (size < 1 << 29)
    ties = g.cast(ties, g.builder.getI32Type());
  if (!isa<FloatType>(getElementType(x)))
    return {op.getSmallest() ? g.make<NotOp>(x) : x, ties};

  // NaN becomes an infinity whose tie puts it beyond the real ones.
  x = g.toF32(x);
  double sign = op.getSmallest() ? -1 : 1;
  Value isNan = g.compare(Comparison::Ne, x, x);
  return {g.select(isNan, sign * INFINITY, g.mul(x, sign)),
          g.select(isNan, g.sub(ties, sign * static_cast<double>(size)), ties)};
}

static Values selectWhole(GraphBuilder &g, TopKOp op, int64_t k) {
  int64_t dim = op.getDim(), rank = getRank(op.getInput());
  Shape order = dropDims(getDimRange(0, rank), dim);
  order.push_back(dim);
  Shape back = getDimRange(0, rank - 1);
  back.insert(back.begin() + dim, rank - 1);

  Value x = g.make<TransposeOp>(op.getInput(), order);
  Value found =
      g.make<TransposeOp>(findBest(g, buildEntries(g, op, x), k), back);
  Value indices = g.castLike(found, op.getIndices());
  return {g.make<GatherOp>(op.getInput(), indices, dim), indices};
}

/// Picks candidates from each of `shards` equal parts, and then among those.
/// The candidates keep the order of their indices where their values are equal.
static Values mergeCandidates(GraphBuilder &g, TopKOp op, int64_t k,
                              int64_t shards) {
  int64_t dim = op.getDim();
  int64_t chunk = llvm::divideCeilSigned(getShape(op.getInput())[dim], shards);
  Value parts = cut(g, op.getInput(), dim, shards, chunk, op.getSmallest());
  auto own = g.create<TopKOp>(parts, dim + 1, std::min(k, chunk),
                              op.getSmallest(), /*whole=*/true);
  Value starts =
      g.mul(g.iota(getShape(own.getIndices()), dim), g.integer(chunk));
  auto merged = g.create<TopKOp>(join(g, own.getValues(), dim), dim, k,
                                 op.getSmallest(), /*whole=*/true);
  Value indices = join(g, g.add(own.getIndices(), starts), dim);
  return {merged.getValues(),
          g.make<GatherOp>(indices, merged.getIndices(), dim)};
}

/// The shards of `dim`. --spmd-expand gives its choice as a constraint.
static int64_t countShards(TopKOp op) {
  auto pin = op.getInput().getDefiningOp<spmd::ConstraintOp>();
  if (op.getWhole() || !pin)
    return 1;
  spmd::ShardingAttr sharding = pin.getSharding();
  spmd::Mesh mesh = *spmd::Mesh::lookup(pin, sharding.getMesh());
  return spmd::getGroupSize(
      mesh.resolve(sharding.getDims()[op.getDim()].getAxes()));
}

static Values buildExpansion(GraphBuilder &g, TopKOp op) {
  if (getTensorType(op.getValues()).getNumElements() == 0)
    return {g.fill(op.getValues().getType(), 0),
            g.fill(op.getIndices().getType(), 0)};
  int64_t k = getShape(op.getValues())[op.getDim()];
  int64_t shards = countShards(op);
  return shards > 1 ? mergeCandidates(g, op, k, shards) : selectWhole(g, op, k);
}

void attachTopKExpansion(MLIRContext &context) {
  attachExpansions<TopKOp>(context);
}

} // namespace shardwright::nn
