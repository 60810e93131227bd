// Frameworks merge batch and sequence into rows before a product or a loss:
//
//   [5, 17, 8] -reshape-> [85, 8] -matmul-> [85, 4] -reshape-> [5, 17, 4]
//
// A batch of 5 on two devices is 51 and 34 rows, which no split of 85
// describes. So an op that treats all rows alike is rebuilt on the dimensions
// that were merged, and the merge moves to its result, until it meets its
// inverse.

#include "shardwright/dialects/nn/elementwise_ops.h"
#include "shardwright/dialects/nn/layout_ops.h"
#include "shardwright/dialects/nn/linear_ops.h"
#include "shardwright/dialects/nn/loss_ops.h"
#include "shardwright/dialects/nn/neural_ops.h"
#include "shardwright/dialects/spmd/signature.h"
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
  // Never going beyond the source's rank is what makes the rewrite end.
  for (int64_t count = std::ssize(source) - getRank(value) + 1; count > 1;
       --count) {
    ArrayRef<int64_t> dims = source.take_front(count);
    if (ShapedType::getNumElements(dims) == getShape(value).front())
      return dims == getShape(value).take_front(count) ? ArrayRef<int64_t>()
                                                       : dims;
  }
  return {};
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
      .Case([](GatherOp gather) {
        return gather.getDim() > 0 ? OperandNumbers{0, 1} : OperandNumbers{};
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
      .Case<LayerNormOp, RmsNormOp>(
          [&](auto norm) { norm.setAxis(norm.getAxis() + count - 1); })
      .Case(
          [&](ReduceOp reduce) { reduce.setDims(renumber(reduce.getDims())); })
      .Case([&](TransposeOp transpose) {
        transpose.setPermutation(renumber(transpose.getPermutation()));
      });
}

/// The equation with `count` letters for the rows, if there are enough letters.
static std::optional<std::string> getUnflattenedEquation(EinsumOp op,
                                                         size_t count) {
  std::optional<Equation> equation = Equation::of(op);
  if (!equation)
    return std::nullopt;
  char row = equation->result.front();
  std::string letters = row + equation->getFreshLetters(count - 1);
  equation->replace(row, letters);
  return letters.size() == count ? std::optional(equation->str())
                                 : std::nullopt;
}

static bool hasRows(OpResult result) {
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

    std::optional<std::string> equation;
    if (auto einsum = dyn_cast<EinsumOp>(op)) {
      equation = getUnflattenedEquation(einsum, dims.size());
      if (!equation)
        return failure();
    }

    Operation *unflattened = op->clone();
    if (equation)
      cast<EinsumOp>(unflattened).setEquation(*equation);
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

void populateUnflattenPatterns(RewritePatternSet &patterns) {
  patterns.add<Unflatten>(patterns.getContext());
}

} // namespace shardwright::nn
