// Reading a cache of keys and values, at the cost of its whole capacity.

#include "shardwright/dialects/nn/cache_ops.h"
#include "shardwright/dialects/nn/expansions/model.h"
#include "shardwright/dialects/nn/neural_ops.h"

using namespace mlir;

namespace shardwright::nn {

/// Whether each index along the first dimension of `shape` is below `length`.
static Value isHeld(GraphBuilder &g, ArrayRef<int64_t> shape, Value length) {
  return g.compare(Comparison::Lt, g.iota(shape, 0), length);
}

static Value clearRest(GraphBuilder &g, Value cache, Value length) {
  return g.select(isHeld(g, {getShape(cache).end()[-2], 1}, length), cache,
                  0.0);
}

static Values buildExpansion(GraphBuilder &g, CachePrefixOp op) {
  return {clearRest(g, op.getInput(), op.getLength())};
}

static Values buildExpansion(GraphBuilder &g, CacheAttentionOp op) {
  Value mask = isHeld(g, getShape(op.getK())[2], op.getLength());
  if (Value given = op.getMask())
    mask = isa<FloatType>(getElementType(given))
               ? g.select(mask, given, -std::numeric_limits<double>::infinity())
               : g.make<AndOp>(mask, given);
  Value k = clearRest(g, op.getK(), op.getLength());
  Value v = clearRest(g, op.getV(), op.getLength());
  auto attention = g.create<AttentionOp>(op.getQ(), k, v, mask,
                                         /*causal=*/false, op.getScale());
  attention.setPlainSoftmax(op.getPlainSoftmax());
  return {attention.getOutput()};
}

void attachCacheExpansions(MLIRContext &context) {
  attachExpansions<CacheAttentionOp, CachePrefixOp>(context);
}

} // namespace shardwright::nn
