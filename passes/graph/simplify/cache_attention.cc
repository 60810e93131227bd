// Attention whose keys and values are the filled part of a cache.

#include "shardwright/dialects/nn/cache_ops.h"
#include "shardwright/dialects/nn/graph_builder.h"
#include "shardwright/dialects/nn/neural_ops.h"
#include "shardwright/dialects/spmd/signature.h"
#include "shardwright/passes/graph/simplify/rewrites.h"

using namespace mlir;

namespace shardwright::nn {

/// The op's mask, with its penalty in it.
static Value buildMask(GraphBuilder &g, AttentionOp op) {
  Value mask = op.getMask();
  if (!mask || !op.getPenalty() || isa<FloatType>(getElementType(mask)))
    return mask;
  return g.select(mask, g.scalar(g.builder.getF32Type(), 0), *op.getPenalty());
}

static void replaceIfCached(AttentionOp op) {
  auto k = op.getK().getDefiningOp<CachePrefixOp>();
  auto v = op.getV().getDefiningOp<CachePrefixOp>();
  if (!k || !v || k.getLength() != v.getLength() || getRank(op.getQ()) != 4 ||
      op.getCausal() || op.getQueryDocuments() || op.getDropout() > 0 ||
      !op.getLogSumExp().use_empty() || op->hasAttr(spmd::kShardingAttr))
    return;
  double scale = op.getScale().value_or(
      1 / std::sqrt(static_cast<double>(getShape(op.getQ()).back())));
  if (!std::isfinite(scale))
    return;
  OpBuilder builder(op);
  GraphBuilder g(builder, op.getLoc());
  op.getOutput().replaceAllUsesWith(g.make<CacheAttentionOp>(
      op.getOutput().getType(), op.getQ(), k.getInput(), v.getInput(),
      k.getLength(), buildMask(g, op), scale, op.getPlainSoftmax()));
  op.erase();
  if (v != k && v.use_empty())
    v.erase();
  if (k.use_empty())
    k.erase();
}

void recognizeCacheAttention(func::FuncOp function) {
  function.walk(replaceIfCached);
}

} // namespace shardwright::nn
