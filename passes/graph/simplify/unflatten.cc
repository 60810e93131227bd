// Frameworks merge batch and sequence into rows before a product or a loss:
//
//   [5, 17, 8] -reshape-> [85, 8] -matmul-> [85, 4] -reshape-> [5, 17, 4]
//
// A batch of 5 on two devices is 51 and 34 rows, which no split of 85
// describes. So an op that treats all rows alike is rebuilt on the dimensions
// that were merged, and the merge moves to its result, until it meets its
// inverse.

#include "shardwright/dialects/nn/expansions/expansions.h"
#include "shardwright/dialects/nn/graph_builder.h"
#include "shardwright/dialects/nn/loss_ops.h"
#include "shardwright/dialects/nn/neural_ops.h"
#include "shardwright/dialects/nn/routed_ops.h"
#include "shardwright/dialects/spmd/signature.h"
#include "shardwright/passes/common/nn/choices.h"
#include "shardwright/passes/graph/simplify/products.h"
#include "shardwright/passes/graph/simplify/rewrites.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace shardwright::nn {

using OperandNumbers = SmallVector<unsigned, 3>;

/// The dimensions that a reshape merged into dimension 0 of `value`, if any.
static ArrayRef<int64_t> getMergedDims(Value value) {
  auto reshape = value.getDefiningOp<ReshapeOp>();
  if (!reshape || getTensorType(value).getNumElements() <= 1)
    return {};
  ArrayRef<int64_t> source = getShape(reshape.getInput());
  int64_t rows = getShape(value).front();
  // The rewrite ends, since it either stays within the source's rank or makes
  // dimension 0 smaller.
  for (int64_t count = std::ssize(source) - getRank(value) + 1; count > 1;
       --count) {
    ArrayRef<int64_t> dims = source.take_front(count);
    if (ShapedType::getNumElements(dims) == rows)
      return dims == getShape(value).take_front(count) ? ArrayRef<int64_t>()
                                                       : dims;
  }
  for (size_t count = 2; count <= source.size() && source[0] < rows; ++count)
    if (ShapedType::getNumElements(source.take_front(count)) == rows)
      return source.take_front(count);
  return {};
}

/// Whether `op` picks or writes along dimension 0, and so needs it whole.
static bool indexesRows(Operation *op) {
  return TypeSwitch<Operation *, bool>(op)
      .Case<GatherOp, ScatterOp, ScatterReduceOp>(
          [](auto typed) { return typed.getDim() == 0; })
      .Default([](Operation *) { return false; });
}

/// The operands whose dimension 0 holds the rows, or broadcasts over them. None
/// if the op does not treat rows alike.
static OperandNumbers getRowOperands(Operation *op) {
  auto getFullRankOperands = [&] {
    OperandNumbers numbers;
    for (OpOperand &operand : op->getOpOperands())
      if (getRank(operand.get()) == getRank(op->getResult(0)))
        numbers.push_back(operand.getOperandNumber());
    return numbers;
  };
  auto getInputIf = [](bool condition) {
    return condition ? OperandNumbers{0} : OperandNumbers{};
  };
  return TypeSwitch<Operation *, OperandNumbers>(op)
      .Case([&](ElementwiseOpInterface) { return getFullRankOperands(); })
      .Case([&](MatmulOp matmul) {
        return getRank(matmul) == 2 ? OperandNumbers{0} : getFullRankOperands();
      })
      .Case([&](EinsumOp einsum) {
        EinsumTerms terms = einsum.getTerms();
        OperandNumbers numbers;
        for (unsigned number : {0U, 1U}) {
          StringRef term = number == 0 ? terms.lhs : terms.rhs;
          size_t position = term.find_first_of(terms.result.take_front());
          if (position == 0)
            numbers.push_back(number);
          else if (position != StringRef::npos)
            return OperandNumbers{};
        }
        return numbers;
      })
      .Case([](RoutedEinsumOp routed) {
        EinsumTerms terms = routed.getTerms();
        RouteLetters letters = routed.getLetters();
        if (letters.tokens.empty())
          return OperandNumbers{};
        if (letters.hasExperts(terms.result))
          return OperandNumbers{0, 1, 2};
        return OperandNumbers{letters.hasExperts(terms.lhs) ? 1U : 0U, 2};
      })
      .Case([&](BroadcastOp broadcast) {
        return getInputIf(
            llvm::is_contained(broadcast.getDims().take_front(), 0) &&
            llvm::none_of(op->getUsers(), indexesRows));
      })
      .Case([&](CategoricalOp draw) {
        return getInputIf(getRank(draw) > 1 &&
                          countRealSizes(draw.getKey()) == 0);
      })
      .Case([](ReduceOp) { return OperandNumbers{0}; })
      .Case([&](DropoutOp dropout) {
        return getInputIf(countRealSizes(dropout.getKey()) == 0);
      })
      .Case<SoftmaxOp, LogSoftmaxOp, CummaxOp, CumsumOp, ArgmaxOp, SliceOp,
            PadOp>([&](auto typed) { return getInputIf(typed.getDim() > 0); })
      .Case<LayerNormOp, RmsNormOp>(
          [&](auto norm) { return getInputIf(norm.getAxis() > 0); })
      .Case([&](TransposeOp transpose) {
        return getInputIf(
            llvm::is_contained(transpose.getPermutation().take_front(), 0));
      })
      .Case<ConcatOp, GatherOp, GatherGradOp, ScatterOp, ScatterReduceOp,
            TopKOp>([&](auto typed) {
        return typed.getDim() > 0 ? getFullRankOperands() : OperandNumbers{};
      })
      .Case([](EmbeddingOp) { return OperandNumbers{1}; })
      .Case([](CrossEntropyOp loss) {
        return getRank(loss.getLabels()) > 0 ? OperandNumbers{0, 1}
                                             : OperandNumbers{};
      })
      .Case([](LinearCrossEntropyOp loss) {
        return getRank(loss.getLabels()) > 0 ? OperandNumbers{0, 2}
                                             : OperandNumbers{};
      })
      .Default([](Operation *) { return OperandNumbers{}; });
}

/// Renumbers the dimensions that the op names, for dimension 0 becoming `count`
/// dimensions.
static void renumberDims(Operation *op, int64_t count) {
  auto renumber = [&](ArrayRef<int64_t> dims) {
    Shape renumbered;
    for (int64_t dim : dims)
      llvm::append_range(
          renumbered, getDimRange(dim == 0 ? 0 : dim + count - 1, dim + count));
    return renumbered;
  };
  TypeSwitch<Operation *>(op)
      .Case<SoftmaxOp, LogSoftmaxOp, CummaxOp, CumsumOp, ArgmaxOp, SliceOp,
            PadOp, GatherOp>(
          [&](auto typed) { typed.setDim(typed.getDim() + count - 1); })
      .Case<ConcatOp, GatherGradOp, ScatterOp, ScatterReduceOp, TopKOp>(
          [&](auto typed) { typed.setDim(typed.getDim() + count - 1); })
      .Case<LayerNormOp, RmsNormOp>(
          [&](auto norm) { norm.setAxis(norm.getAxis() + count - 1); })
      .Case<BroadcastOp, ReduceOp>(
          [&](auto typed) { typed.setDims(renumber(typed.getDims())); })
      .Case([&](TransposeOp transpose) {
        transpose.setPermutation(renumber(transpose.getPermutation()));
      });
}

/// The equation with `count` letters for the rows, if there are enough letters.
static std::optional<Equation> getUnflattenedEquation(Operation *op,
                                                      size_t count) {
  std::optional<Equation> equation = Equation::of(op);
  if (!equation)
    return std::nullopt;
  char row = (equation->route + equation->result).front();
  std::string letters = row + equation->getFreshLetters(count - 1);
  equation->replace(row, letters);
  return letters.size() == count ? equation : std::nullopt;
}

static bool hasRows(OpResult result) {
  if (auto routed = dyn_cast<RoutedEinsumOp>(result.getOwner()))
    return !routed.getLetters().hasExperts(routed.getTerms().result);
  auto reduce = dyn_cast<ReduceOp>(result.getOwner());
  return getRank(result) > 0 &&
         !(reduce && llvm::is_contained(reduce.getDims(), 0));
}

/// `value`'s shape with `dims` for dimension 0, or ones if that broadcasts.
static Shape getUnflattenedShape(Value value, ArrayRef<int64_t> dims) {
  Shape shape(dims);
  if (getShape(value).front() == 1)
    shape.assign(dims.size(), 1);
  llvm::append_range(shape, getShape(value).drop_front());
  return shape;
}

namespace {

struct Unflatten : RewritePattern {
  explicit Unflatten(MLIRContext *context)
      : RewritePattern(MatchAnyOpTypeTag(), /*benefit=*/1, context) {}

  LogicalResult matchAndRewrite(Operation *op,
                                PatternRewriter &rewriter) const override {
    // An annotation describes the flat shape.
    if (op->hasAttr(spmd::kShardingAttr))
      return failure();
    OperandNumbers numbers = getRowOperands(op);
    ArrayRef<int64_t> dims;
    for (unsigned number : numbers) {
      Value operand = op->getOperand(number);
      if (dims.empty() && getRank(operand) > 0 && getShape(operand)[0] > 1)
        dims = getMergedDims(operand);
    }
    if (dims.empty())
      return failure();

    std::optional<Equation> equation;
    if (isa<EinsumOp, RoutedEinsumOp>(op)) {
      equation = getUnflattenedEquation(op, dims.size());
      if (!equation)
        return failure();
    }

    Operation *unflattened = op->clone();
    if (equation)
      unflattened->setAttr("equation", rewriter.getStringAttr(equation->str()));
    if (equation && !equation->route.empty())
      cast<RoutedEinsumOp>(unflattened).setRoute(equation->route);
    renumberDims(unflattened, std::ssize(dims));
    for (unsigned number : numbers) {
      Value operand = op->getOperand(number);
      unflattened->setOperand(number, rewriter.createOrFold<ReshapeOp>(
                                          op->getLoc(), operand,
                                          getUnflattenedShape(operand, dims)));
    }
    for (OpResult result : unflattened->getResults())
      if (hasRows(result))
        result.setType(
            getTensorType(result).clone(getUnflattenedShape(result, dims)));
    rewriter.insert(unflattened);

    SmallVector<Value> results;
    for (OpResult result : op->getResults())
      results.push_back(rewriter.createOrFold<ReshapeOp>(
          op->getLoc(), unflattened->getResult(result.getResultNumber()),
          getShape(result)));
    rewriter.replaceOp(op, results);
    return success();
  }
};

} // namespace

/// The rows of several layers, one after the other, are `[layers, batch,
/// sequence]` merged.
static LogicalResult stackRows(ConcatOp op, PatternRewriter &rewriter) {
  Value first = op.getInputs().front();
  if (op.getDim() != 0 || op->hasAttr(spmd::kShardingAttr) ||
      getShape(first).front() <= 1 || !llvm::all_equal(op->getOperandTypes()))
    return failure();
  ArrayRef<int64_t> dims = getMergedDims(first);
  if (dims.empty())
    return failure();
  GraphBuilder g(rewriter, op.getLoc());
  Shape shape = getUnflattenedShape(first, dims);
  shape.insert(shape.begin(), 1);
  auto stack = g.create<ConcatOp>(
      llvm::map_to_vector(op.getInputs(),
                          [&](Value rows) { return g.reshape(rows, shape); }),
      0);
  inheritKeptType(stack, op);
  rewriter.replaceOp(op, g.reshape(stack, getShape(op)));
  return success();
}

/// A histogram of all tokens is the sum of those of each token, or failing that
/// of each sequence. They may take as much memory as the indices do, or as what
/// the indices were chosen from.
static LogicalResult countByRows(ScatterReduceOp op,
                                 PatternRewriter &rewriter) {
  Value indices = op.getIndices();
  // Partial sums of narrow floats would be rounded.
  if (getRank(op) != 1 || op.getKind() != ReduceKind::Sum ||
      getElementType(op).getIntOrFloatBitWidth() < 32 ||
      op->hasAttr(spmd::kShardingAttr))
    return failure();
  int64_t count = getShape(indices).front(), bins = getShape(op).front();
  int64_t room = count;
  if (std::optional<Choice> choice = findChoice(indices))
    room = count / choice->count * choice->options;
  ArrayRef<int64_t> rows = getMergedDims(indices);
  while (!rows.empty() && bins > room / ShapedType::getNumElements(rows))
    rows = rows.drop_back();
  if (rows.empty())
    return failure();

  GraphBuilder g(rewriter, op.getLoc());
  Shape shape(rows);
  shape.push_back(count / ShapedType::getNumElements(rows));
  RankedTensorType type =
      resizeDim(getTensorType(op).clone(shape), std::ssize(rows), bins);
  Value zeros = g.fill(type, 0), updates = g.reshape(op.getUpdates(), shape);
  auto each = g.create<ScatterReduceOp>(type, ReduceKind::Sum, zeros,
                                        g.reshape(indices, shape), updates,
                                        std::ssize(rows), op.getUnchecked());
  auto all = g.create<ReduceOp>(ReduceKind::Sum, each,
                                getDimRange(0, std::ssize(rows)));
  auto total = g.create<AddOp>(op.getInput(), all);
  for (Operation *part : std::array<Operation *, 3>{each, all, total})
    inheritKeptType(part, op);
  rewriter.replaceOp(op, total);
  return success();
}

static LogicalResult checkInAnyShape(CheckOp op, PatternRewriter &rewriter) {
  auto reshape = op.getCondition().getDefiningOp<ReshapeOp>();
  if (!reshape)
    return failure();
  rewriter.modifyOpInPlace(
      op, [&] { op.getConditionMutable().assign(reshape.getInput()); });
  return success();
}

void populateUnflattenPatterns(RewritePatternSet &patterns) {
  patterns.add(checkInAnyShape);
  patterns.add(stackRows);
  patterns.add(countByRows);
  patterns.add<Unflatten>(patterns.getContext());
}

} // namespace shardwright::nn
