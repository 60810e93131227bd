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

void attachPositionalExpansions(MLIRContext &context) {
  attachExpansions<EmbeddingGradOp, EmbeddingOp, GatherGradOp, GatherOp, IotaOp,
                   ScatterOp>(context);
}

} // namespace shardwright::nn
