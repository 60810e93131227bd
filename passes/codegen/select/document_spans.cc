#include "shardwright/passes/codegen/select/document_spans.h"

#include "shardwright/dialects/nn/graph_builder.h"
#include "shardwright/dialects/nn/neural_ops.h"
#include "shardwright/dialects/spmd/signature.h"

using namespace mlir;

namespace shardwright::nn {

/// As attention.cuh has it.
constexpr int64_t kSpanRows = 64;

/// The least and the greatest document of each group, as `[..., 1, groups]`.
static std::pair<Value, Value> summarize(GraphBuilder &g, Value documents) {
  int64_t dim = getRank(documents) - 2;
  Shape shape(getShape(documents).drop_back());
  int64_t size = shape[dim] *= getShape(documents).back();
  Value all = g.reshape(documents, shape);
  int64_t groups = llvm::divideCeilSigned(size, kSpanRows);
  shape[dim] = groups * kSpanRows - size;
  Value filler = g.make<BroadcastOp>(g.slice(all, dim, size - 1, size), shape);
  shape[dim] = groups;
  shape.push_back(kSpanRows);
  all = g.reshape(g.make<ConcatOp>(ValueRange{all, filler}, dim), shape);
  Value least = g.make<ReduceOp>(ReduceKind::Min, all, Shape{dim + 1});
  return {least, g.max(all, dim + 1)};
}

static Value buildSpans(GraphBuilder &g, Value own, Value others) {
  int64_t dim = getRank(own) - 1;
  auto [least, most] = summarize(g, own);
  auto [othersLeast, othersMost] = summarize(g, others);
  Value meet = g.compare(Comparison::Le, g.unsqueeze(least, dim),
                         g.unsqueeze(othersMost, dim - 1));
  meet = g.make<AndOp>(meet, g.compare(Comparison::Ge, g.unsqueeze(most, dim),
                                       g.unsqueeze(othersLeast, dim - 1)));
  int64_t groups = getShape(othersLeast).back();
  Value start =
      g.cast(g.mul(g.iota(groups, 0), kSpanRows), g.builder.getI32Type());
  Value begin = g.make<ReduceOp>(
      ReduceKind::Min,
      g.select(meet, start, static_cast<double>(groups * kSpanRows)),
      Shape{dim});
  Value end = g.max(g.select(meet, g.add(start, kSpanRows), 0.0), dim);
  begin = g.unsqueeze(begin, dim);
  return g.make<ConcatOp>(ValueRange{begin, g.unsqueeze(end, dim)}, dim);
}

void addDocumentSpans(KernelCallOp op) {
  if (!op.isBuiltin() ||
      !op.getOpName().starts_with(AttentionOp::getOperationName()) ||
      op.getInputs().size() < 5)
    return;
  // They come last, and no other input is a matrix of integers.
  Value ofQueries = op.getInputs().end()[-2], ofKeys = op.getInputs().back();
  if (auto type = dyn_cast<IntegerType>(getElementType(ofQueries));
      !type || type.getWidth() == 1 || getRank(ofQueries) < 3)
    return;
  OpBuilder builder(op);
  GraphBuilder g(builder, op.getLoc());
  if (auto position = op->getAttrOfType<ArrayAttr>(spmd::kPositionAttr)) {
    SmallVector<Attribute> shards(position.getValue());
    shards.insert(shards.begin() + op.getInputs().size(), 2,
                  builder.getUnitAttr());
    op->setDiscardableAttr(spmd::kPositionAttr, builder.getArrayAttr(shards));
  }
  op.getInputsMutable().append(buildSpans(g, ofQueries, ofKeys));
  op.getInputsMutable().append(buildSpans(g, ofKeys, ofQueries));
}

} // namespace shardwright::nn
