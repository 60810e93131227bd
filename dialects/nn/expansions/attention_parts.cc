#include "shardwright/dialects/nn/expansions/attention_parts.h"

using namespace mlir;

namespace shardwright::nn {

Value replaceEmpty(GraphBuilder &g, Value x, double empty, double substitute) {
  return g.select(g.compare(Comparison::Eq, x, empty), substitute, x);
}

static Value scaleRows(GraphBuilder &g, Value x, Value factors) {
  return g.mul(g.toF32(x), g.spread(factors, x, getRank(x) - 1));
}

Values buildEmptyPart(GraphBuilder &g, ArrayRef<int64_t> shape) {
  auto output = RankedTensorType::get(shape, g.builder.getF32Type());
  Type rows = output.clone(shape.drop_back());
  return {g.fill(output, 0), g.fill(rows, kMinusInfinity), g.fill(rows, 0)};
}

Values mergeParts(GraphBuilder &g, ArrayRef<Value> first,
                  ArrayRef<Value> second) {
  Value largest = g.make<MaximumOp>(first[1], second[1]);
  Value shift = replaceEmpty(g, largest, kMinusInfinity, 0);
  auto weigh = [&](ArrayRef<Value> part) {
    return g.mul(part[2], g.make<ExpOp>(g.sub(part[1], shift)));
  };
  Value firstWeight = weigh(first), secondWeight = weigh(second);
  Value total = g.add(firstWeight, secondWeight);
  Value divisor = replaceEmpty(g, total, 0, 1);
  Value firstShare = scaleRows(g, first[0], g.div(firstWeight, divisor));
  Value secondShare = scaleRows(g, second[0], g.div(secondWeight, divisor));
  return {g.add(firstShare, secondShare), largest, total};
}

Values finishAttention(GraphBuilder &g, const AttentionInputs &inputs,
                       ArrayRef<Value> part) {
  Value output = part[0];
  Value isEmpty = g.compare(Comparison::Eq, part[2], 0.0);
  double ifEmpty = inputs.zeroesEmptyRows() ? 0 : NAN;
  if (!inputs.zeroesEmptyRows())
    output = g.select(g.spread(isEmpty, output, getRank(output) - 1), ifEmpty,
                      output);
  return {g.castLike(output, inputs.q),
          g.select(isEmpty, ifEmpty, g.add(part[1], g.make<LogOp>(part[2])))};
}

Value buildExpected(GraphBuilder &g, AttentionGradOp op) {
  return g.sum(g.mul(g.toF32(op.getGrad()), g.toF32(op.getOutput())),
               getRank(op.getQ()) - 1);
}

} // namespace shardwright::nn
