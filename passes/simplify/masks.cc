#include "shardwright/dialects/nn/elementwise_ops.h"
#include "shardwright/dialects/nn/layout_ops.h"
#include "shardwright/dialects/nn/linear_ops.h"
#include "shardwright/dialects/nn/neural_ops.h"
#include "shardwright/passes/simplify/index_analysis.h"
#include "shardwright/passes/simplify/rewrites.h"

using namespace mlir;

namespace shardwright::nn {

/// The values of a mask where attention is allowed, and where it is not.
static Levels getMaskLevels(Value mask) {
  if (getElementType(mask).isInteger(1))
    return {1, 0};
  return {0, -std::numeric_limits<double>::infinity()};
}

/// Whether `mask` lets query `i` see exactly the keys `0` to `i`.
static bool isCausal(Value mask, const IndexAnalysis &analysis) {
  std::optional<IndexFormula> formula = analysis.lookup(mask);
  if (!formula || !formula->levels || getRank(mask) < 2)
    return false;
  auto [allowed, forbidden] = getMaskLevels(mask);
  auto [nonNegative, negative] = *formula->levels;
  auto [offset, strides] = formula->linear;
  int64_t perKey = strides.pop_back_val();
  int64_t perQuery = strides.pop_back_val();
  if (!Linear{0, strides}.isConstant() || perKey != -perQuery)
    return false;
  if (nonNegative == allowed && negative == forbidden)
    return 0 <= offset && offset < perQuery;
  if (nonNegative == forbidden && negative == allowed)
    return perQuery <= offset && offset < 0;
  return false;
}

/// Splits a mask into terms that must all allow a key. Each term broadcasts
/// to the scores as NumPy does.
static SmallVector<Value> getMaskTerms(Value mask) {
  SmallVector<Value> terms;
  SmallVector<Value> pending = {mask};
  DenseSet<Value> seen;
  while (!pending.empty()) {
    Value value = pending.pop_back_val();
    Operation *op = value.getDefiningOp();
    auto broadcast = dyn_cast_if_present<BroadcastOp>(op);
    bool isImplicit =
        broadcast && (broadcast.getDims().empty() ||
                      broadcast.getDims().front() ==
                          getRank(value) - getRank(broadcast.getInput()));
    // A term that is added twice counts twice, so it is kept, whole.
    if ((isImplicit || isa_and_present<AndOp, AddOp>(op)) &&
        seen.insert(value).second)
      llvm::append_range(pending, op->getOperands());
    else
      terms.push_back(value);
  }
  return terms;
}

static void simplifyMask(AttentionOp op, const IndexAnalysis &analysis) {
  OpBuilder builder(op);
  Value rest;
  for (Value term : getMaskTerms(op.getMask())) {
    std::optional<IndexFormula> formula = analysis.lookup(term);
    if (formula && formula->getConstant() == getMaskLevels(term).nonNegative)
      continue;
    if (isCausal(term, analysis))
      op.setCausal(true);
    else if (!rest)
      rest = term;
    else if (getElementType(term).isInteger(1))
      rest = builder.create<AndOp>(op.getLoc(), rest, term);
    else
      rest = builder.create<AddOp>(op.getLoc(), rest, term);
  }
  if (rest)
    op.getMaskMutable().assign(rest);
  else
    op.getMaskMutable().clear();
}

/// Whether each element is gathered from where it already is.
static bool isIdentity(GatherOp op, const IndexAnalysis &analysis) {
  Linear identity{0, Shape(getRank(op), 0)};
  identity.strides[op.getDim()] = getShape(op)[op.getDim()] > 1 ? 1 : 0;
  std::optional<IndexFormula> indices = analysis.lookup(op.getIndices());
  return op.getInput().getType() == op.getType() && indices &&
         !indices->levels && indices->linear == identity;
}

static void replaceIfConstant(Operation *op, IndexAnalysis &analysis) {
  Value result = op->getResult(0);
  std::optional<IndexFormula> formula = analysis.lookup(result);
  std::optional<double> value = formula ? formula->getConstant() : std::nullopt;
  if (!value || isa<ConstantOp>(op))
    return;
  auto constant = OpBuilder(op).create<ConstantOp>(
      op->getLoc(), getTensorType(result), *value);
  analysis.visit(constant);
  result.replaceAllUsesWith(constant);
}

void simplifyMasks(func::FuncOp function) {
  IndexAnalysis analysis;
  function.walk([&](Operation *op) {
    analysis.visit(op);
    auto attention = dyn_cast<AttentionOp>(op);
    auto gather = dyn_cast<GatherOp>(op);
    if (attention && attention.getMask())
      simplifyMask(attention, analysis);
    else if (gather && isIdentity(gather, analysis))
      gather.replaceAllUsesWith(gather.getInput());
    else if (op->getNumResults() == 1)
      replaceIfConstant(op, analysis);
  });
}

} // namespace shardwright::nn
