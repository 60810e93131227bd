#include "shardwright/rules/upstream/loop_nest.h"

#include "shardwright/rules/upstream/scalar_ops.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using linalg::LinalgOp;

namespace shardwright::spmd::upstream {
namespace {

/// What the body does to one result: `total = total REDUCTION term`.
struct Fold {
  Reduction reduction;
  Value term;
};

std::optional<Fold> matchFold(LinalgOp op, OpOperand &init) {
  Value total = op.getMatchingBlockArgument(&init);
  Operation *step = op.getMatchingYieldValue(&init)->get().getDefiningOp();
  if (!step || !step->hasOneUse() || !total.hasOneUse() ||
      *total.user_begin() != step)
    return std::nullopt;
  std::optional<Reduction> reduction = getReduction(step);
  if (!reduction)
    return std::nullopt;
  return Fold{*reduction, step->getOperand(step->getOperand(0) == total)};
}

/// One fold for each result, all of one reduction; or else none.
SmallVector<Fold> matchFolds(LinalgOp op) {
  SmallVector<Fold> folds;
  for (OpOperand &init : op.getDpsInitsMutable()) {
    std::optional<Fold> fold = matchFold(op, init);
    if (!fold || (!folds.empty() && fold->reduction != folds[0].reduction))
      return {};
    folds.push_back(*fold);
  }
  return folds;
}

/// Looks through the conversions that keep zero.
Value skipConversions(Value value) {
  while (isa_and_present<arith::ExtFOp, arith::TruncFOp, arith::ExtSIOp,
                         arith::ExtUIOp, arith::TruncIOp, arith::SIToFPOp,
                         arith::UIToFPOp>(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return value;
}

Operation *matchProduct(Value term) {
  Operation *op = skipConversions(term).getDefiningOp();
  return isa_and_present<arith::MulFOp, arith::MulIOp>(op) ? op : nullptr;
}

/// Whether `term` is the identity wherever one of `loops` is in its padding,
/// once the operands that have the loop are filled.
bool isFilled(LinalgOp op, ArrayRef<int64_t> loops, Reduction reduction,
              Value term) {
  if (reduction == Reduction::Sum) {
    if (Operation *product = matchProduct(term))
      return llvm::all_of(product->getOperands(), [&](Value factor) {
        return isFilled(op, loops, reduction, factor);
      });
    term = skipConversions(term);
  }
  auto element = dyn_cast<BlockArgument>(term);
  if (!element || element.getOwner() != op.getBlock())
    return false;
  AffineMap map = op.getMatchingIndexingMap(op.getMatchingOpOperand(element));
  return llvm::all_of(loops,
                      [&](int64_t loop) { return map.isFunctionOfDim(loop); });
}

/// Whether each operand has `loop` in at most one dimension, and alone there,
/// and whether the results have it exactly if it is parallel.
bool isFactor(LinalgOp op, unsigned loop, bool parallel) {
  return llvm::all_of(op->getOpOperands(), [&](OpOperand &operand) {
    int uses = 0;
    for (AffineExpr index : op.getMatchingIndexingMap(&operand).getResults())
      if (index.isFunctionOfDim(loop))
        uses += isa<AffineDimExpr>(index) ? 1 : 2;
    if (uses != 0 && !isa<RankedTensorType>(operand.get().getType()))
      return false;
    return op.isDpsInit(&operand) ? uses == (parallel ? 1 : 0) : uses <= 1;
  });
}

bool mayFailOnPadding(Operation *op) {
  return mayTrap(op) ||
         llvm::any_of(op->getOperandTypes(), llvm::IsaPred<TensorType>) ||
         (op->getNumRegions() == 0 && !isSpeculatable(op));
}

} // namespace

LoopNest::LoopNest(LinalgOp op) {
  SmallVector<Fold> folds;
  if (op.getNumReductionLoops() != 0)
    folds = matchFolds(op);
  for (auto [loop, kind] : llvm::enumerate(op.getIteratorTypesArray())) {
    bool parallel = kind == utils::IteratorType::parallel;
    if (!isFactor(op, loop, parallel) || (!parallel && folds.empty()))
      continue;
    factors.push_back(static_cast<int64_t>(loop));
    if (!parallel)
      reduced.push_back(factors.back());
  }
  op.getBlock()->walk(
      [&](Operation *nested) { needsEvenShards |= mayFailOnPadding(nested); });
  if (folds.empty())
    return;
  reduction = folds[0].reduction;
  isProduct = reduction == Reduction::Sum && op.getNumDpsInputs() > 1 &&
              matchProduct(folds[0].term);
  ignoresFilledPadding = llvm::all_of(folds, [&](const Fold &fold) {
    return isFilled(op, reduced, fold.reduction, fold.term);
  });
}

std::optional<int64_t> LoopNest::getFactor(AffineExpr index) const {
  auto loop = dyn_cast<AffineDimExpr>(index);
  if (loop && llvm::is_contained(factors, int64_t{loop.getPosition()}))
    return loop.getPosition();
  return std::nullopt;
}

} // namespace shardwright::spmd::upstream
