// Reductions, products and lookups.

#include "shardwright/dialects/nn/expansions/expansions.h"
#include "shardwright/dialects/nn/gradients/model.h"
#include "shardwright/dialects/nn/routed_ops.h"

using namespace mlir;

namespace shardwright::nn {

static void differentiate(Backward &b, ReduceOp op, Value grad) {
  Value x = op.getInput();
  ArrayRef<int64_t> dims = op.getDims();
  if (op.getKind() == ReduceKind::Sum)
    return b.give(x, b.spread(grad, x, dims));
  if (op.getKind() == ReduceKind::Mean) {
    double count = 1;
    for (int64_t dim : dims)
      count *= static_cast<double>(getShape(x)[dim]);
    Value share = b.castLike(b.div(b.toF32(grad), count), x);
    return b.give(x, b.spread(share, x, dims));
  }
  // Elements that tie for the extreme share its gradient.
  Value wins = b.compare(Comparison::Eq, x, b.spread(op.getResult(), x, dims));
  Value share = b.div(b.toF32(grad), b.sum(b.toF32(wins), dims));
  b.give(x, b.select(wins, b.spread(b.castLike(share, x), x, dims), 0.0));
}

static void differentiate(Backward &b, CumsumOp op, Value grad) {
  grad = b.toF32(grad);
  b.give(
      op.getInput(),
      b.castLike(b.make<CumsumGradOp>(grad.getType(), grad, op.getDim()), op));
}

static void differentiate(Backward &b, CummaxOp op, Value grad) {
  Value x = op.getInput();
  Value leads = b.make<OrOp>(b.compare(Comparison::Eq, x, op.getResult()),
                             b.compare(Comparison::Ne, x, x));
  Value places = b.select(leads, b.iota(getShape(x), op.getDim()), 0.0);
  Value sources = b.make<CummaxOp>(places.getType(), places, op.getDim());
  b.give(x, b.make<GatherGradOp>(x.getType(), grad, sources, op.getDim()));
}

/// `op` is a product of its two operands, which `product` may have reshaped.
static void differentiateProduct(Backward &b, Operation *op,
                                 const Contraction &product, Value grad) {
  EinsumTerms terms(product.equation);
  grad = b.castLike(grad, product.lhs);
  auto give = [&](Value operand, const Twine &equation, Value lhs, Value rhs) {
    if (b.wants(operand))
      b.give(operand, b.reshape(b.make<EinsumOp>(equation.str(), lhs, rhs),
                                getShape(operand)));
  };
  give(op->getOperand(0), terms.result + "," + terms.rhs + "->" + terms.lhs,
       grad, product.rhs);
  give(op->getOperand(1), terms.lhs + "," + terms.result + "->" + terms.rhs,
       product.lhs, grad);
}

static void differentiate(Backward &b, EinsumOp op, Value grad) {
  differentiateProduct(
      b, op, {op.getEquation().str(), op.getLhs(), op.getRhs()}, grad);
}

static void differentiate(Backward &b, RoutedEinsumOp op, Value grad) {
  EinsumTerms terms = op.getTerms();
  grad = b.castLike(grad, op.getLhs());
  auto give = [&](Value operand, const Twine &equation, Value lhs, Value rhs) {
    if (b.wants(operand))
      b.give(operand,
             b.make<RoutedEinsumOp>(equation.str(), lhs, rhs, op.getRoute(),
                                    op.getIds(), op.getExpertCount()));
  };
  give(op.getLhs(), terms.result + "," + terms.rhs + "->" + terms.lhs, grad,
       op.getRhs());
  give(op.getRhs(), terms.lhs + "," + terms.result + "->" + terms.rhs,
       op.getLhs(), grad);
}

static void differentiate(Backward &b, MatmulOp op, Value grad) {
  differentiateProduct(b, op, asContraction(b, op), grad);
}

static void differentiate(Backward &b, EmbeddingOp op, Value grad) {
  Value ids = op.getIds();
  if (std::optional<int64_t> padding = op.getPaddingIdx()) {
    Value row = b.integer(*padding);
    ids = b.select(b.compare(Comparison::Eq, b.castLike(ids, row), row), -1.0,
                   ids);
  }
  b.give(op.getTable(),
         b.make<EmbeddingGradOp>(op.getTable().getType(), grad, ids));
}

static void differentiate(Backward &b, GatherOp op, Value grad) {
  b.give(op.getInput(), b.make<GatherGradOp>(op.getInput().getType(), grad,
                                             op.getIndices(), op.getDim()));
}

static void differentiate(Backward &b, TopKOp op, Value grad) {
  b.give(op.getInput(), b.make<GatherGradOp>(op.getInput().getType(), grad,
                                             op.getIndices(), op.getDim()));
}

static void differentiate(Backward &b, ScatterOp op, Value grad) {
  Value indices = op.getIndices(), updates = op.getUpdates();
  if (b.wants(op.getInput()))
    b.give(op.getInput(), b.make<ScatterOp>(grad.getType(), grad, indices,
                                            b.fill(updates.getType(), 0),
                                            op.getDim(), /*unchecked=*/true));
  if (b.wants(updates))
    b.give(updates, b.make<GatherOp>(grad, indices, op.getDim()));
}

static void differentiate(Backward &b, ScatterReduceOp op, Value grad) {
  Value x = op.getInput(), updates = op.getUpdates();
  auto pick = [&](Value table) {
    return b.make<GatherOp>(table, op.getIndices(), op.getDim());
  };
  if (op.getKind() == ReduceKind::Sum) {
    b.give(x, grad);
    if (b.wants(updates))
      b.give(updates, pick(grad));
    return;
  }
  // Elements that tie for the extreme share its gradient.
  Value stays = b.toF32(b.compare(Comparison::Eq, x, op.getResult()));
  Value wins = b.toF32(b.compare(Comparison::Eq, updates, pick(op)));
  Value ties = b.make<ScatterReduceOp>(stays.getType(), ReduceKind::Sum, stays,
                                       op.getIndices(), wins, op.getDim(),
                                       /*unchecked=*/true);
  Value share = b.div(b.toF32(grad), ties);
  if (b.wants(x))
    b.give(x, b.castLike(b.mul(stays, share), x));
  if (b.wants(updates))
    b.give(updates, b.castLike(b.mul(wins, pick(share)), updates));
}

void attachLinearGradients(MLIRContext &context) {
  attachGradients<CummaxOp, CumsumOp, EinsumOp, EmbeddingOp, GatherOp, MatmulOp,
                  ReduceOp, RoutedEinsumOp, ScatterOp, ScatterReduceOp, TopKOp>(
      context);
}

} // namespace shardwright::nn
