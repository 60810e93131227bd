#include "shardwright/rules/upstream/loop_nest.h"

#include "shardwright/dialects/spmd/position.h"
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
  // A window is not filled.
  return llvm::all_of(loops, [&](int64_t loop) {
    return llvm::is_contained(map.getResults(),
                              getAffineDimExpr(loop, op.getContext()));
  });
}

/// Those of the op before it was split, so that its shards have the same
/// windows.
SmallVector<int64_t> getWholeLoopSizes(LinalgOp op) {
  SmallVector<int64_t> sizes(op.getNumLoops(), ShapedType::kDynamic);
  for (OpOperand &operand : op->getOpOperands())
    for (auto [dim, index] :
         llvm::enumerate(op.getMatchingIndexingMap(&operand).getResults()))
      if (auto loop = dyn_cast<AffineDimExpr>(index))
        sizes[loop.getPosition()] =
            Position(op).operand(operand.getOperandNumber()).globalShape()[dim];
  return sizes;
}

bool leads(int64_t loop, OpOperand &operand, unsigned dim) {
  std::optional<LoopWindow> window = findWindow(operand, dim);
  return window && window->loop == loop;
}

/// Whether each operand has `loop` in at most one dimension, alone or as a
/// window, and whether the results have it exactly if it is parallel.
bool isFactor(LinalgOp op, unsigned loop, bool parallel) {
  return llvm::all_of(op->getOpOperands(), [&](OpOperand &operand) {
    int uses = 0;
    for (auto [dim, index] :
         llvm::enumerate(op.getMatchingIndexingMap(&operand).getResults()))
      if (index.isFunctionOfDim(loop))
        uses += isa<AffineDimExpr>(index) || leads(loop, operand, dim) ? 1 : 2;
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

std::optional<LoopWindow> findWindow(OpOperand &operand, unsigned dim) {
  auto op = cast<LinalgOp>(operand.getOwner());
  AffineMap map = op.getMatchingIndexingMap(&operand).getSubMap(dim);
  AffineExpr index = map.getResult(0);
  bool isSum = !isa<AffineDimExpr>(index) && index.isPureAffine() &&
               map.getNumSymbols() == 0;
  index.walk([&](AffineExpr part) {
    isSum &= !isa<AffineBinaryOpExpr>(part) ||
             part.getKind() == AffineExprKind::Add ||
             part.getKind() == AffineExprKind::Mul;
  });
  if (!isSum || op.isDpsInit(&operand))
    return std::nullopt;

  SmallVector<int64_t> sizes = getWholeLoopSizes(op);
  SmallVector<int64_t> point(sizes.size(), 0), steps;
  int64_t first = map.compose(point).front();
  std::optional<size_t> longest;
  for (size_t loop = 0; loop < sizes.size(); ++loop) {
    point[loop] = 1;
    steps.push_back(map.compose(point).front() - first);
    point[loop] = 0;
    if (steps.back() != 0 && sizes[loop] < 1)
      return std::nullopt;
    if (steps.back() > 0 && (!longest || sizes[loop] > sizes[*longest]))
      longest = loop;
  }
  if (!longest)
    return std::nullopt;
  // The op keeps its map, so the window starts where that gives 0.
  Window window{.dim = dim, .stride = steps[*longest], .span = first + 1};
  for (size_t loop = 0; loop < sizes.size(); ++loop)
    if (loop != *longest && steps[loop] > 0)
      window.span += steps[loop] * (sizes[loop] - 1);
  return LoopWindow{static_cast<int64_t>(*longest), window};
}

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
