#include "shardwright/dialects/nn/graph_builder.h"
#include "shardwright/dialects/nn/loss_ops.h"
#include "shardwright/dialects/nn/routed_ops.h"
#include "shardwright/passes/common/nn/choices.h"
#include "shardwright/passes/graph/prepare/steps.h"
#include "shardwright/passes/graph/program/program.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace shardwright {
using namespace nn;

/// Whether `indices` plus `shift` are sure to lie in `[0, size)`, as the
/// positions of a sequence usually are.
static bool isKnownInRange(Value indices, int64_t size, int64_t shift = 0) {
  Operation *op = indices.getDefiningOp();
  auto fits = [&](int64_t index) {
    return index >= -shift && index < size - shift;
  };
  if (std::optional<Choice> choice = findChoice(indices))
    return fits(0) && fits(choice->options - 1);
  if (isa_and_present<BroadcastOp, ReshapeOp, SliceOp, TransposeOp>(op))
    return isKnownInRange(op->getOperand(0), size, shift);
  if (auto constant = dyn_cast_if_present<ConstantOp>(op)) {
    if (auto scalar = dyn_cast<IntegerAttr>(constant.getValue()))
      return fits(scalar.getInt());
    return llvm::all_of(
        constant.getElements().getValues<APInt>(),
        [&](const APInt &index) { return fits(index.getSExtValue()); });
  }
  // Narrower integers may wrap around.
  if (!getElementType(indices).isInteger(64))
    return false;
  if (auto iota = dyn_cast_if_present<IotaOp>(op))
    return !iota.getOffset() && fits(0) &&
           fits(getShape(iota)[iota.getDim()] - 1);
  APInt added;
  auto add = dyn_cast_if_present<AddOp>(op);
  return add && matchPattern(add.getRhs(), m_ConstantInt(&added)) &&
         added.isSignedIntN(32) &&
         isKnownInRange(add.getLhs(), size, shift + added.getSExtValue());
}

static void checkRange(Operation *user, Value indices, int64_t size,
                       const std::string &message,
                       std::optional<int64_t> exempt = std::nullopt) {
  if (isKnownInRange(indices, size))
    return;
  OpBuilder builder(user);
  GraphBuilder g(builder, user->getLoc());
  indices = g.cast(indices, builder.getI64Type());
  Value valid =
      g.make<AndOp>(g.compare(Comparison::Ge, indices, 0.0),
                    g.compare(Comparison::Lt, indices, g.integer(size)));
  if (exempt)
    valid = g.make<OrOp>(
        valid, g.compare(Comparison::Eq, indices, g.integer(*exempt)));
  g.create<CheckOp>(valid, message);
}

static std::string describeTable(func::FuncOp function, Value table) {
  if (auto cast = table.getDefiningOp<CastOp>())
    table = cast.getInput();
  auto argument = dyn_cast<BlockArgument>(table);
  if (!argument || argument.getOwner() != &function.front())
    return "the table";
  return "'" + getArgumentName(function, argument.getArgNumber()) + "'";
}

template <typename OpT>
static void checkLabels(OpT op, int64_t classes) {
  checkRange(op, op.getLabels(), classes,
             llvm::formatv("a label is out of range: there are {0} classes, "
                           "and the label to ignore is {1}",
                           classes, op.getIgnoreIndex()),
             op.getIgnoreIndex());
}

static void checkCtc(CtcLossOp op) {
  ArrayRef<int64_t> shape = getShape(op.getLogProbs());
  ArrayRef<int64_t> labels = getShape(op.getLabels());
  checkRange(op, op.getFrameCounts(), shape[1] + 1,
             llvm::formatv("an input length is out of range: there are {0} "
                           "frames",
                           shape[1]));
  checkRange(op, op.getLabelCounts(), labels[1] + 1,
             llvm::formatv("a target length is out of range: a row has {0} "
                           "labels",
                           labels[1]));
  OpBuilder builder(op);
  GraphBuilder g(builder, op.getLoc());
  Value place = g.iota(labels, 1);
  Value counts = g.unsqueeze(g.castLike(op.getLabelCounts(), place), 1);
  checkRange(
      op,
      g.select(g.compare(Comparison::Lt, place, counts), op.getLabels(), 0.0),
      shape[2],
      llvm::formatv("a label is out of range: there are {0} classes",
                    shape[2]));
}

void insertRangeChecks(func::FuncOp function) {
  // The products of a layer share their ids.
  DenseSet<std::tuple<Value, int64_t, Block *>> routes;
  function.walk([&](Operation *op) {
    llvm::TypeSwitch<Operation *>(op)
        .Case([&](EmbeddingOp lookup) {
          int64_t rows = getShape(lookup.getTable()).front();
          checkRange(
              op, lookup.getIds(), rows,
              llvm::formatv("a token id is out of range: {0} has {1} rows",
                            describeTable(function, lookup.getTable()), rows));
        })
        .Case([&](RoutedEinsumOp routed) {
          int64_t experts = routed.getExpertCount();
          if (routes.insert({routed.getIds(), experts, op->getBlock()}).second)
            checkRange(op, routed.getIds(), experts,
                       llvm::formatv("a token chose an expert that is out of "
                                     "range: there are {0} experts",
                                     experts));
        })
        .Case([&](GatherOp gather) {
          int64_t size = getShape(gather.getInput())[gather.getDim()];
          checkRange(op, gather.getIndices(), size,
                     llvm::formatv("a gather index is out of range: dimension "
                                   "{0} has size {1}",
                                   gather.getDim(), size));
        })
        .Case<ScatterOp, ScatterReduceOp>([&](auto scatter) {
          int64_t size = getShape(scatter)[scatter.getDim()];
          if (!scatter.getUnchecked())
            checkRange(op, scatter.getIndices(), size,
                       llvm::formatv("a scatter index is out of range: "
                                     "dimension {0} has size {1}",
                                     scatter.getDim(), size));
        })
        .Case([](CtcLossOp loss) { checkCtc(loss); })
        .Case([](CrossEntropyOp loss) {
          checkLabels(loss, getShape(loss.getLogits()).back());
        })
        .Case([](LinearCrossEntropyOp loss) {
          checkLabels(loss, getShape(loss.getWeight()).front());
        });
  });
}

} // namespace shardwright
