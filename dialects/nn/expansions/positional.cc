// Core ops on a shard, restated so that they need not know its position.

#include "shardwright/dialects/nn/expansions/model.h"
#include "shardwright/dialects/spmd/position.h"

using namespace mlir;

namespace shardwright::nn {

static Values buildExpansion(GraphBuilder &g, IotaOp op) {
  spmd::ShardView view = spmd::Position(op).result(0);
  if (!view.isSplit(op.getDim()))
    return {};
  Value offset = view.buildOffset(g.builder, g.loc, op.getDim());
  if (op.getOffset())
    offset = g.make<arith::AddIOp>(offset, op.getOffset());
  return {g.make<IotaOp>(op.getType(), op.getDim(), offset)};
}

/// Global indices into `dim` of `view` as indices into the shard. Those of
/// other shards, and of this one's padding, end up out of range.
static Value localize(GraphBuilder &g, Value indices,
                      const spmd::ShardView &view, int64_t dim) {
  Value offset = g.fromIndex(view.buildOffset(g.builder, g.loc, dim));
  Value local = g.sub(g.castLike(indices, offset), offset);
  if (!view.isPadded(dim))
    return local;
  Value extent = g.fromIndex(view.buildExtent(g.builder, g.loc, dim));
  return g.select(g.compare(Comparison::Lt, local, extent), local, -1.0);
}

static Values buildExpansion(GraphBuilder &g, EmbeddingOp op) {
  spmd::ShardView table = spmd::Position(op).operand(0);
  if (!table.isSplit(0))
    return {};
  return {
      g.make<EmbeddingOp>(op.getTable(), localize(g, op.getIds(), table, 0))};
}

static Values buildExpansion(GraphBuilder &g, EmbeddingGradOp op) {
  spmd::ShardView table = spmd::Position(op).result(0);
  if (!table.isSplit(0))
    return {};
  return {g.make<EmbeddingGradOp>(op.getType(), op.getGrad(),
                                  localize(g, op.getIds(), table, 0))};
}

static Values buildExpansion(GraphBuilder &g, GatherOp op) {
  spmd::ShardView source = spmd::Position(op).operand(0);
  if (!source.isSplit(op.getDim()))
    return {};
  Value indices = localize(g, op.getIndices(), source, op.getDim());
  return {g.make<GatherOp>(op.getInput(), indices, op.getDim())};
}

static Values buildExpansion(GraphBuilder &g, GatherGradOp op) {
  spmd::ShardView source = spmd::Position(op).result(0);
  if (!source.isSplit(op.getDim()))
    return {};
  Value indices = localize(g, op.getIndices(), source, op.getDim());
  return {
      g.make<GatherGradOp>(op.getType(), op.getGrad(), indices, op.getDim())};
}

static Values buildExpansion(GraphBuilder &g, ScatterOp op) {
  spmd::ShardView target = spmd::Position(op).result(0);
  Value indices = op.getIndices();
  // The padding's indices may be equal, and threads would race to write there.
  for (int64_t dim : llvm::seq(getRank(op)))
    if (dim != op.getDim() && target.isPadded(dim)) {
      Value extent = g.fromIndex(target.buildExtent(g.builder, g.loc, dim));
      Value isReal =
          g.compare(Comparison::Lt, g.iota(getShape(indices), dim), extent);
      indices = g.select(isReal, indices, -1.0);
    }
  if (target.isSplit(op.getDim()))
    indices = localize(g, indices, target, op.getDim());
  if (indices == op.getIndices())
    return {};
  return {g.make<ScatterOp>(op.getType(), op.getInput(), indices,
                            op.getUpdates(), op.getDim(), /*unchecked=*/true)};
}

/// A back end goes through a row's updates one by one. So if there are few
/// rows, bands of updates go to tables of their own, which are then reduced.
static Values scatterInBands(GraphBuilder &g, ScatterReduceOp op) {
  constexpr int64_t kEnoughRows = 256, kMinBand = 256, kMinBands = 4;
  int64_t dim = op.getDim(), count = getShape(op.getIndices())[dim];
  int64_t band = std::max(kMinBand, getShape(op)[dim]);
  int64_t bands = llvm::divideCeilSigned(count, band);
  if (bands < kMinBands ||
      getTensorType(op.getIndices()).getNumElements() / count >= kEnoughRows)
    return {};
  Shape banded(getShape(op.getIndices()));
  banded[dim] = band;
  banded.insert(banded.begin() + dim, bands);
  auto cut = [&](Value x, TypedAttr filler) {
    return g.reshape(g.make<PadOp>(x, dim, 0, bands * band - count, filler),
                     banded);
  };
  auto widen = [&](Value x) {
    return getElementType(x).isFloat() ? g.toF32(x) : x;
  };
  Value indices =
      cut(op.getIndices(),
          g.builder.getIntegerAttr(getElementType(op.getIndices()), -1));
  Value updates = cut(widen(op.getUpdates()), {});
  Value input = widen(op.getInput());
  RankedTensorType type =
      resizeDim(getTensorType(updates), dim + 1, getShape(op)[dim]);
  bool sums = op.getKind() == ReduceKind::Sum;
  Value start =
      sums ? g.fill(type, 0)
           : g.make<BroadcastOp>(g.unsqueeze(input, dim), type.getShape());
  Value tables = g.make<ScatterReduceOp>(type, op.getKind(), start, indices,
                                         updates, dim + 1, /*unchecked=*/true);
  Value total = g.make<ReduceOp>(op.getKind(), tables, dim);
  return {g.castLike(sums ? g.add(input, total) : total, op)};
}

static Values buildExpansion(GraphBuilder &g, ScatterReduceOp op) {
  spmd::ShardView target = spmd::Position(op).result(0);
  if (!target.isSplit(op.getDim()))
    return scatterInBands(g, op);
  return {g.make<ScatterReduceOp>(
      op.getType(), op.getKind(), op.getInput(),
      localize(g, op.getIndices(), target, op.getDim()), op.getUpdates(),
      op.getDim(), /*unchecked=*/true)};
}

void attachPositionalExpansions(MLIRContext &context) {
  attachExpansions<EmbeddingGradOp, EmbeddingOp, GatherGradOp, GatherOp, IotaOp,
                   ScatterOp, ScatterReduceOp>(context);
}

} // namespace shardwright::nn
