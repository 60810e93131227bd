// Means, argmax and matrix products.

#include "shardwright/dialects/nn/expansions/expansions.h"
#include "shardwright/dialects/nn/expansions/model.h"

using namespace mlir;

namespace shardwright::nn {

static Values buildExpansion(GraphBuilder &g, ReduceOp op) {
  if (op.getKind() != ReduceKind::Mean)
    return {};
  double count = 1;
  for (int64_t dim : op.getDims())
    count *= static_cast<double>(getShape(op.getInput())[dim]);
  Value sum = g.sum(g.toF32(op.getInput()), op.getDims());
  return {g.castLike(g.div(sum, count), op)};
}

static Values buildExpansion(GraphBuilder &g, ArgmaxOp op) {
  Value x = op.getInput();
  int64_t dim = op.getDim();
  Value wins = g.compare(Comparison::Eq, x, g.spread(g.max(x, dim), x, dim));
  if (isa<FloatType>(getElementType(x)))
    wins = g.make<OrOp>(wins, g.compare(Comparison::Ne, x, x));
  Value indices = g.iota(getShape(x), dim);
  Value candidates = g.select(wins, indices, g.integer(getShape(x)[dim]));
  return {g.make<ReduceOp>(ReduceKind::Min, candidates, dim)};
}

Contraction asContraction(GraphBuilder &g, MatmulOp op) {
  ArrayRef<int64_t> batch = getShape(op).drop_back(2);
  StringRef letters = getBatchLetters(std::ssize(batch));
  // Drops the dimensions along which the operand is broadcast.
  auto getTerm = [&](Value &operand) {
    ArrayRef<int64_t> own = getShape(operand).drop_back(2);
    std::string term;
    Shape shape;
    for (auto [size, whole, letter] : llvm::zip_equal(
             own, batch.take_back(own.size()), letters.take_back(own.size()))) {
      if (size == whole) {
        term += letter;
        shape.push_back(size);
      }
    }
    llvm::append_range(shape, getShape(operand).take_back(2));
    operand = g.reshape(operand, shape);
    return term;
  };
  Value lhs = op.getLhs();
  Value rhs = op.getRhs();
  std::string equation = getTerm(lhs) + "mk,";
  equation += getTerm(rhs) + "kn->" + letters.str() + "mn";
  return {equation, lhs, rhs};
}

static Values buildExpansion(GraphBuilder &g, MatmulOp op) {
  Contraction product = asContraction(g, op);
  return {g.make<EinsumOp>(product.equation, product.lhs, product.rhs)};
}

/// The total minus the sum from the start would lose digits to cancellation.
static Values buildExpansion(GraphBuilder &g, CumsumGradOp op) {
  int64_t dim = op.getDim();
  Value mirror =
      g.sub(g.integer(getShape(op)[dim] - 1), g.iota(getShape(op), dim));
  Value reversed = g.make<GatherOp>(op.getInput(), mirror, dim);
  Value sums = g.make<CumsumOp>(op.getType(), reversed, dim);
  return {g.make<GatherOp>(sums, mirror, dim)};
}

static Values buildExpansion(GraphBuilder &, DetachOp op) {
  return {op.getInput()};
}

void attachLinearExpansions(MLIRContext &context) {
  attachExpansions<ArgmaxOp, CumsumGradOp, DetachOp, MatmulOp, ReduceOp>(
      context);
}

} // namespace shardwright::nn
