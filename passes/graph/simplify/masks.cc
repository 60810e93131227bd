#include "shardwright/dialects/nn/elementwise_ops.h"
#include "shardwright/dialects/nn/graph_builder.h"
#include "shardwright/dialects/nn/layout_ops.h"
#include "shardwright/dialects/nn/linear_ops.h"
#include "shardwright/dialects/nn/neural_ops.h"
#include "shardwright/passes/graph/simplify/index_analysis.h"
#include "shardwright/passes/graph/simplify/numbers.h"
#include "shardwright/passes/graph/simplify/rewrites.h"

using namespace mlir;

namespace shardwright::nn {

constexpr double kLowestScore = std::numeric_limits<float>::lowest();

/// The values of a mask where attention is allowed, and where it is not.
static Levels getMaskLevels(Value mask) {
  if (getElementType(mask).isInteger(1))
    return {1, 0};
  return {0, -std::numeric_limits<double>::infinity()};
}

namespace {
/// A bound on the distance `i - j` from a query `i` back to a key `j`.
struct Reach {
  bool isUpperBound;
  int64_t distance;
};
} // namespace

/// The bound, if `mask` allows exactly the keys within one.
static std::optional<Reach> findReach(Value mask,
                                      const IndexAnalysis &analysis) {
  std::optional<IndexFormula> formula = analysis.lookup(mask);
  if (!formula || !formula->levels || getRank(mask) < 2)
    return std::nullopt;
  auto [allowed, forbidden] = getMaskLevels(mask);
  auto [nonNegative, negative] = *formula->levels;
  auto [offset, strides] = formula->linear;
  int64_t perKey = strides.pop_back_val();
  int64_t perQuery = strides.pop_back_val();
  if (!Linear{0, strides}.isConstant() || perKey != -perQuery || perKey == 0)
    return std::nullopt;
  if (nonNegative == forbidden && negative == allowed)
    std::tie(perQuery, offset) = std::pair(-perQuery, -offset - 1);
  else if (nonNegative != allowed || negative != forbidden)
    return std::nullopt;
  // Now a key is allowed if `perQuery * (i - j) + offset >= 0`.
  int64_t steps = llvm::divideFloorSigned(offset, std::abs(perQuery));
  return perQuery < 0 ? Reach{true, steps} : Reach{false, -steps};
}

/// Whether `op` is a broadcast that NumPy's rule would make by itself.
static bool isImplicitBroadcast(Operation *op) {
  auto broadcast = dyn_cast_if_present<BroadcastOp>(op);
  return broadcast && (broadcast.getDims().empty() ||
                       broadcast.getDims().front() ==
                           getRank(broadcast) - getRank(broadcast.getInput()));
}

static Value skipBroadcasts(Value value) {
  while (isImplicitBroadcast(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return value;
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
    // A term that is added twice counts twice, so it is kept, whole.
    if ((isImplicitBroadcast(op) || isa_and_present<AndOp, AddOp>(op)) &&
        seen.insert(value).second)
      llvm::append_range(pending, op->getOperands());
    else
      terms.push_back(value);
  }
  return terms;
}

/// Turns the float mask `allowed ? 0 : penalty` into a boolean one.
static void makeBoolean(AttentionOp op, IndexAnalysis &analysis) {
  Value mask = skipBroadcasts(op.getMask());
  auto select = mask.getDefiningOp<SelectOp>();
  auto type = dyn_cast<FloatType>(getElementType(mask));
  if (!select || !type || op.getCausal() || op.getKeyDocuments())
    return;
  std::optional<double> onTrue = analysis.getConstant(select.getOnTrue());
  std::optional<double> onFalse = analysis.getConstant(select.getOnFalse());
  if (!onTrue || !onFalse || (*onTrue != 0 && *onFalse != 0))
    return;
  double penalty = *onTrue + *onFalse;
  if (!(penalty < 0))
    return;

  Value allowed = select.getCondition();
  if (*onTrue != 0) {
    allowed = OpBuilder(op).create<NotOp>(op.getLoc(), allowed);
    analysis.visit(allowed.getDefiningOp());
  }
  op.getMaskMutable().assign(allowed);
  // A type's lowest number swallows the scores of that type, and attention's
  // are f32.
  if (-penalty ==
      APFloat::getLargest(type.getFloatSemantics()).convertToDouble())
    penalty = kLowestScore;
  op.setPenalty(std::isinf(penalty) ? std::nullopt : std::optional(penalty));
}

/// The shape of `numbers` as the documents of the scores' dimension `dim`, if
/// they vary along nothing else but the batch.
static std::optional<Shape> fitDocuments(Value numbers,
                                         ArrayRef<int64_t> scores, size_t dim) {
  Shape shape(getShape(numbers));
  shape.insert(shape.begin(), scores.size() - shape.size(), 1);
  for (size_t other = scores.size() - 3; other < scores.size(); ++other)
    if (shape[other] != (other == dim ? scores[dim] : 1))
      return std::nullopt;
  return shape;
}

/// If `term` asks whether a query's number is a key's, hands those to `op`.
static bool takeDocuments(AttentionOp op, Value term) {
  auto compare = term.getDefiningOp<CompareOp>();
  if (!compare || compare.getPredicate() != Comparison::Eq ||
      op.getKeyDocuments())
    return false;
  Value ofQueries = skipBroadcasts(compare.getLhs());
  Value ofKeys = skipBroadcasts(compare.getRhs());
  Type type = getElementType(ofKeys);
  Shape scores(getShape(op.getQ()));
  scores.back() = getShape(op.getK()).end()[-2];
  size_t rowDim = scores.size() - 2;
  // The mask of one query or key is no larger than its documents.
  if (!type.isInteger() || type.isInteger(1) || scores[rowDim] < 2 ||
      scores.back() < 2)
    return false;
  if (!fitDocuments(ofQueries, scores, rowDim))
    std::swap(ofQueries, ofKeys);
  std::optional<Shape> rows = fitDocuments(ofQueries, scores, rowDim);
  std::optional<Shape> columns = fitDocuments(ofKeys, scores, rowDim + 1);
  if (!rows || !columns)
    return false;
  OpBuilder builder(op);
  GraphBuilder g(builder, compare.getLoc());
  op.getQueryDocumentsMutable().assign(g.reshape(ofQueries, *rows));
  op.getKeyDocumentsMutable().assign(g.reshape(ofKeys, *columns));
  return true;
}

/// Whether the documents let each query see the key at its own position.
static bool allowsDiagonal(AttentionOp op) {
  Value ofQueries = op.getQueryDocuments(), ofKeys = op.getKeyDocuments();
  if (!ofKeys)
    return true;
  auto getSource = [](Value value) {
    for (Operation *from = value.getDefiningOp();
         isa_and_present<ReshapeOp, BroadcastOp>(from) &&
         getTensorType(from->getOperand(0)).getNumElements() ==
             getTensorType(value).getNumElements();
         from = value.getDefiningOp())
      value = from->getOperand(0);
    return value;
  };
  return getSource(ofQueries) == getSource(ofKeys) &&
         getShape(ofQueries).drop_back(2) == getShape(ofKeys).drop_back(2);
}

static void simplifyMask(AttentionOp op, IndexAnalysis &analysis) {
  makeBoolean(op, analysis);
  // Beside a float mask, the flag would hide keys by the penalty.
  if (op.getPenalty() && !getElementType(op.getMask()).isInteger(1))
    return;
  OpBuilder builder(op);
  SmallVector<Value> terms = getMaskTerms(op.getMask());
  llvm::erase_if(terms, [&](Value term) {
    std::optional<Reach> reach = findReach(term, analysis);
    bool isCausal = reach && !reach->isUpperBound && reach->distance == 0;
    op.setCausal(isCausal || op.getCausal());
    return isCausal;
  });
  // With more queries than keys, a window could leave a query no key at all.
  bool takesWindow = op.getCausal() && getShape(op.getQ()).end()[-2] <=
                                           getShape(op.getK()).end()[-2];
  Value rest;
  for (Value term : terms) {
    if (analysis.getConstant(term) == getMaskLevels(term).nonNegative ||
        takeDocuments(op, term))
      continue;
    std::optional<Reach> reach = findReach(term, analysis);
    if (takesWindow && reach && reach->isUpperBound && reach->distance >= 0)
      op.setWindow(
          std::min(reach->distance + 1, op.getWindow().value_or(INT64_MAX)));
    else if (!rest)
      rest = term;
    else if (getElementType(term).isInteger(1))
      rest = builder.create<AndOp>(op.getLoc(), rest, term);
    else
      rest = builder.create<AddOp>(op.getLoc(), rest, term);
  }
  if (rest)
    return op.getMaskMutable().assign(rest);
  op.getMaskMutable().clear();
  if (!allowsDiagonal(op))
    return;
  op.setPlainSoftmax(false);
  // Every query now sees a key, next to which the hidden ones weigh nothing.
  if (op.getPenalty() == kLowestScore)
    op.removePenaltyAttr();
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
  std::optional<double> value = analysis.getConstant(result);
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
      return simplifyMask(attention, analysis);
    if (op->getNumResults() != 1 || !getReplaceable(op->getResult(0)))
      return;
    if (gather && isIdentity(gather, analysis))
      gather.replaceAllUsesWith(gather.getInput());
    else
      replaceIfConstant(op, analysis);
  });
}

} // namespace shardwright::nn
