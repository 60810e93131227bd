#include "shardwright/passes/device/routes/routing.h"

#include "shardwright/dialects/spmd/ops.h"
#include "shardwright/dialects/spmd/position.h"
#include "shardwright/dialects/spmd/signature.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace shardwright::nn {

using spmd::Axes;
using spmd::Axis;

RouteKey RouteKey::of(RoutedEinsumOp op, const spmd::Mesh &mesh) {
  auto shards = op->getAttrOfType<ArrayAttr>(spmd::kPositionAttr);
  auto getSplit = [&](unsigned tensor, Value value,
                      int64_t dim) -> std::pair<int64_t, Axes> {
    if (!shards)
      return {getShape(value)[dim], {}};
    auto shard = cast<spmd::ShardAttr>(shards[tensor]);
    return {shard.getShape()[dim],
            mesh.resolve(shard.getSharding().getDims()[dim].getAxes())};
  };
  RouteKey key{op.getIds()};
  // What is computed again has the same routing.
  while (auto barrier = key.ids.getDefiningOp<spmd::BarrierOp>())
    key.ids = barrier.getInput();
  for (int64_t dim = 0; dim < getRank(key.ids); ++dim)
    key.dims.push_back(
        getSplit(op.getIdsMutable().getOperandNumber(), key.ids, dim));
  EinsumTerms terms = op.getTerms();
  std::tie(key.experts, key.expertAxes) =
      op.getLetters().hasExperts(terms.lhs) ? getSplit(0, op.getLhs(), 0)
      : op.getLetters().hasExperts(terms.rhs)
          ? getSplit(1, op.getRhs(), 0)
          : getSplit(op->getNumOperands(), op, 0);
  return key;
}

/// Whether no two slots of a token can have the same id.
static bool areDistinct(Value ids) {
  for (;;) {
    Operation *op = ids.getDefiningOp();
    if (auto top = dyn_cast_if_present<TopKOp>(op))
      return ids == top.getIndices() && top.getDim() == getRank(ids) - 1;
    auto isOnTokens = [&](uint64_t dim) {
      return std::cmp_less(dim + 1, getRank(ids));
    };
    if (!op || !TypeSwitch<Operation *, bool>(op)
                    .Case<spmd::BarrierOp, SliceOp>([](auto) { return true; })
                    .Case([](ReshapeOp reshape) {
                      return getShape(reshape.getInput()).take_back() ==
                             getShape(reshape).take_back();
                    })
                    .Case([](CastOp cast) {
                      return getElementType(cast).isInteger(32) ||
                             getElementType(cast).isInteger(64);
                    })
                    .Case<spmd::AllGatherOp, spmd::AllSliceOp>(
                        [&](auto move) { return isOnTokens(move.getDim()); })
                    .Default([](Operation *) { return false; }))
      return false;
    ids = op->getOperand(0);
  }
}

static Value explain(Operation *collective, StringRef cause) {
  collective->setDiscardableAttr(
      spmd::kCauseAttr, StringAttr::get(collective->getContext(), cause));
  return collective->getResult(0);
}

Routing::Routing(GraphBuilder &g, const spmd::Mesh &mesh, RouteKey routeKey,
                 bool isStatic)
    : mesh(mesh), key(std::move(routeKey)) {
  for (Axis axis : key.expertAxes)
    (llvm::any_of(key.dims,
                  [&](auto &dim) { return overlapsAny(axis, dim.second); })
         ? sharedAxes
         : ownAxes)
        .push_back(axis);
  int64_t devices = spmd::getGroupSize(sharedAxes);
  tokens = ShapedType::getNumElements(getShape(key.ids).drop_back());
  slots = getShape(key.ids).back();
  experts = spmd::getChunkSize(key.experts, key.expertAxes);
  // A gather sends each token once to each device, and a ragged exchange once
  // for each of its experts there.
  isRagged = devices > 1 && !isStatic && slots * experts < key.experts;

  bool distinct = areDistinct(key.ids);
  auto getMost = [&](int64_t tokenCount, int64_t expertCount) {
    return tokenCount * (distinct ? std::min(slots, expertCount) : slots);
  };
  mostRows = getMost(devices * tokens, experts);
  mostSorted = isRagged ? getMost(tokens, devices * experts) : mostRows;
  balancedRows =
      llvm::divideCeilSigned(devices * tokens * slots * experts, key.experts);
  balancedSorted = std::min(balancedRows, mostSorted);

  Value ids = cleanIds(g);
  if (!isRagged)
    ids = gather(g, ids, "each device learns which tokens chose its experts");
  sizes = sort(g, findRuns(g, ids), isRagged ? devices * experts : experts);
  rowCount = sortedCount;
  if (!isRagged)
    return;
  sent = g.reshape(sizes, {devices, experts});
  received = explain(g.create<spmd::AllToAllOp>(
                         sent.getType(), sent, mesh.getSymbol().getValue(),
                         mesh.getListAttr(sharedAxes), 0, 0),
                     "each device learns how many tokens chose its experts");
  sizes = g.sum(received, 0);
  rowCount = g.sumAll(sizes);
}

Value Routing::cleanIds(GraphBuilder &g) const {
  Value ids = g.cast(key.ids, g.builder.getI64Type());
  for (auto [dim, split] : llvm::enumerate(key.dims))
    if (!spmd::splitsEvenly(split.first, split.second))
      ids = g.create<spmd::FillPaddingOp>(
          ids, mesh.getSymbol().getValue(), mesh.getListAttr(split.second),
          spmd::Reduction::Max, dim, split.first);
  Value isValid =
      g.make<AndOp>(g.compare(Comparison::Ge, ids, 0.0),
                    g.compare(Comparison::Lt, ids, g.integer(key.experts)));
  return g.reshape(g.cast(g.select(isValid, ids, -1.0), g.builder.getI32Type()),
                   tokens * slots);
}

Value Routing::findRuns(GraphBuilder &g, Value ids) const {
  Value isOurs = g.compare(Comparison::Ge, ids, 0.0);
  Value peer = g.scalar(getElementType(ids), 0);
  int64_t chunk = key.experts;
  for (Axis axis : key.expertAxes) {
    chunk = spmd::getChunkSize(chunk, axis);
    Value size = g.scalar(getElementType(ids), static_cast<double>(chunk));
    Value coordinate = g.make<FloorDivOp>(ids, size);
    ids = g.sub(ids, g.mul(coordinate, size));
    if (isRagged && llvm::is_contained(sharedAxes, axis)) {
      peer = g.add(g.mul(peer, axis.size), coordinate);
      continue;
    }
    Value own = g.fromIndex(spmd::buildAxisIndex(g.builder, g.loc, mesh, axis));
    isOurs = g.make<AndOp>(
        isOurs, g.compare(Comparison::Eq, coordinate, g.castLike(own, ids)));
  }
  return g.select(isOurs, g.add(g.mul(peer, static_cast<double>(experts)), ids),
                  -1.0);
}

Value Routing::sort(GraphBuilder &g, Value runs, int64_t count) {
  auto iota = [&](ArrayRef<int64_t> shape) {
    return g.make<IotaOp>(getTensorType(runs).clone(shape), 0, Value());
  };
  auto cumsum = [&](Value x) {
    return g.make<CumsumOp>(x.getType(), x, getRank(x) - 1);
  };
  int64_t seen = getShape(runs).front();
  Value isInRun = g.compare(Comparison::Eq, iota({count, 1}), runs);
  Value soFar = cumsum(g.castLike(isInRun, runs));
  Value counts = g.reshape(g.slice(soFar, 1, seen - 1, seen), count);
  Value starts = g.sub(cumsum(counts), counts);
  Value withinRun = g.make<GatherOp>(soFar, g.unsqueeze(runs, 0), 0);
  // A slot in no run reads zeros, which gives it the place -1.
  placeOfSlot = g.sub(
      g.add(g.make<GatherOp>(starts, runs, 0), g.reshape(withinRun, seen)), 1);
  Value unused = g.fill(getTensorType(runs).clone(mostSorted), 0);
  slotOfPlace = g.make<ScatterOp>(unused.getType(), unused, placeOfSlot,
                                  iota(seen), 0, /*unchecked=*/true);
  sortedCount = g.sumAll(counts);
  return counts;
}

RankedTensorType Routing::getRowsType(Type type) const {
  Shape shape(cast<RankedTensorType>(type).getShape());
  std::fill_n(shape.begin(), getLeadingRank(), 1);
  shape.front() = mostRows;
  return cast<RankedTensorType>(type).clone(shape);
}

Value Routing::markReal(GraphBuilder &g, Value rows) const {
  return g.create<LeadingRowsOp>(rows.getType(), rows, rowCount);
}

Value Routing::gather(GraphBuilder &g, Value x, StringRef cause) const {
  if (sharedAxes.empty())
    return x;
  int64_t size = getShape(x).front() * spmd::getGroupSize(sharedAxes);
  return explain(
      g.create<spmd::AllGatherOp>(resizeDim(getTensorType(x), 0, size), x,
                                  mesh.getSymbol().getValue(),
                                  mesh.getListAttr(sharedAxes), 0),
      cause);
}

constexpr StringLiteral kGoing = "the tokens go to their experts";
constexpr StringLiteral kReturning =
    "the experts' results return to their tokens";

Value Routing::exchange(GraphBuilder &g, Value x, bool back) const {
  return explain(
      g.create<spmd::RaggedAllToAllOp>(
          resizeDim(getTensorType(x), 0, back ? mostSorted : mostRows), x,
          mesh.getSymbol().getValue(), mesh.getListAttr(sharedAxes),
          back ? received : sent, back ? sent : received, back,
          back ? balancedRows : balancedSorted),
      back ? kReturning : kGoing);
}

Value Routing::send(GraphBuilder &g, Value x) const {
  RankedTensorType rowsType = getRowsType(x.getType());
  int64_t own = hasSingleSlot() ? 1 : getShape(x)[getLeadingRank() - 1];
  Value table = g.reshape(
      x, {tokens * own,
          ShapedType::getNumElements(rowsType.getShape().drop_front())});
  if (!isRagged)
    table = gather(g, table, kGoing);
  Value sources = slotOfPlace;
  if (own != slots)
    sources = g.make<FloorDivOp>(
        sources, g.scalar(getElementType(sources), static_cast<double>(slots)));
  Value sorted = g.make<EmbeddingOp>(table, sources);
  sorted = g.create<LeadingRowsOp>(sorted.getType(), sorted, sortedCount);
  return g.reshape(isRagged ? exchange(g, sorted, /*back=*/false) : sorted,
                   rowsType.getShape());
}

/// Only one device has anything but zero for a slot.
static spmd::Reduction getUnion(Value x) {
  return getElementType(x).isInteger(1) ? spmd::Reduction::Max
                                        : spmd::Reduction::Sum;
}

Value Routing::bringBack(GraphBuilder &g, Value rows, bool sumsSlots) const {
  Shape shape(getShape(rows));
  llvm::copy(getLeadingShape(), shape.begin());
  int64_t width = ShapedType::getNumElements(getShape(rows).drop_front());
  Value sorted = g.reshape(rows, {mostRows, width});
  if (isRagged)
    sorted = exchange(g, sorted, /*back=*/true);
  Value x = g.make<EmbeddingOp>(
      sorted,
      g.reshape(placeOfSlot, {getShape(placeOfSlot)[0] / slots, slots}));
  if (sumsSlots) {
    x = g.sum(x, 1);
    shape = dropDims(shape, getLeadingRank() - 1);
  }
  if (!isRagged && !sharedAxes.empty())
    x = explain(g.create<spmd::ReduceScatterOp>(
                    resizeDim(getTensorType(x), 0, tokens), x,
                    mesh.getSymbol().getValue(), mesh.getListAttr(sharedAxes),
                    getUnion(x), 0),
                kReturning);
  return g.reshape(x, shape);
}

Value Routing::complete(GraphBuilder &g, Value partial) const {
  if (ownAxes.empty())
    return partial;
  return explain(
      g.create<spmd::AllReduceOp>(partial, mesh.getSymbol().getValue(),
                                  mesh.getListAttr(ownAxes), getUnion(partial)),
      kReturning);
}

} // namespace shardwright::nn
