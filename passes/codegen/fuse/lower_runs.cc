// Ops on runs of rows whose lengths come from data: grouped products, which are
// builtins (see bundle/grouped_product.h), and ragged exchanges.

#include "shardwright/passes/codegen/fuse/lowering.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "shardwright/passes/codegen/fuse/builtins.h"
#include "shardwright/passes/codegen/schedule/marks.h"

using namespace mlir;

namespace shardwright::fuse {

/// `view`, if its matrices have adjacent columns and rows that do not overlap.
/// Dimensions of size 1 get the strides that say so.
static std::optional<NamedView> asRowMajor(NamedView view) {
  ArrayRef<int64_t> shape = view.type.getShape().take_back(2);
  auto strides =
      MutableArrayRef<int64_t>(view.place.layout.strides).take_back(2);
  if (shape[1] == 1)
    strides[1] = 1;
  if (shape[0] == 1)
    strides[0] = shape[1];
  if (strides[1] != 1 || strides[0] < shape[1])
    return std::nullopt;
  return view;
}

/// Of a stack of matrices.
static NamedView transpose(NamedView view) {
  ArrayRef<int64_t> shape = view.type.getShape();
  view.type = view.type.clone({shape[0], shape[2], shape[1]});
  view.place.layout = view.place.layout.transpose({0, 2, 1});
  return view;
}

Limit Lowering::getLimit(Value value) const {
  const Expression *count = values.lookup(uses.getRowCount(value));
  if (!count || !count->isView() || !count->layout.terms.empty())
    return {};
  return {count->buffer, count->layout.offset, nn::getShape(value).front()};
}

const Expression *Lowering::keepRowMajorCopy(Value value) {
  const Expression *stored = copy(value, getRowMajorOrder(nn::getRank(value)));
  if (value.getParentBlock() == current->getBlock())
    values[value] = stored;
  return stored;
}

bool Lowering::lowerGroupedProduct(Operation *op, Value addend, Value sum) {
  bool isOuter = isa<nn::GroupedOuterOp>(op);
  Value result = op->getResult(0), sizes = op->getOperand(2);
  if (llvm::any_of(op->getOperands(), [](Value operand) {
        return countElements(nn::getShape(operand)) == 0;
      })) {
    values[result] = getZero(result);
    return false;
  }

  // Only weights may lie either way round.
  bool transposed = false;
  auto fit = [&](const NamedView &view) {
    std::optional<NamedView> fitted = asRowMajor(view);
    if (!fitted && view.type.getRank() == 3) {
      fitted = asRowMajor(transpose(view));
      transposed = fitted.has_value();
    }
    return fitted;
  };
  auto read = [&](StringRef name, Value value) {
    auto tryView = [&](const Expression *view) {
      return fit(
          {name, nn::getTensorType(value), {view->buffer, view->layout}});
    };
    std::optional<NamedView> own =
        hasLinearOffset(get(value)) ? tryView(get(value)) : std::nullopt;
    return own ? *own : *tryView(keepRowMajorCopy(value));
  };
  const Expression *lengths = get(sizes);
  if (!hasLinearOffset(lengths) || !hasAdjacentColumns(lengths->layout, sizes))
    lengths = keepRowMajorCopy(sizes);
  SmallVector<NamedView, 3> inputs = {
      read("left", op->getOperand(0)),
      read(isOuter ? "right" : "weights", op->getOperand(1)),
      {"sizes", nn::getTensorType(sizes), {lengths->buffer, lengths->layout}}};

  // The best place for the output: the addend, a concatenation, or a buffer in
  // the order that its users like.
  RankedTensorType type = nn::getTensorType(result);
  auto suits = [&](const Layout &layout) {
    NamedView view{"", type, {.layout = layout}};
    return asRowMajor(view) || (isOuter && asRowMajor(transpose(view)));
  };
  bool accumulates = addend && addend.getType() == type &&
                     isDisposable(addend) && suits(get(addend)->layout);
  std::optional<Piece> piece = addend ? std::nullopt : findPiece(result);
  Order order = uses.getOrder(result);
  if (!suits(Layout::getDense(type.getShape(), order)))
    order = getRowMajorOrder(type.getRank());
  Destination place = accumulates                     ? overwrite(get(addend))
                      : piece && suits(piece->layout) ? claim(*piece)
                                                      : allocate(type, order);
  NamedView output = *fit({isOuter ? "weights" : "right", type, place});
  if (isOuter && std::exchange(transposed, false)) {
    std::swap(inputs[0], inputs[1]);
    std::swap(inputs[0].name, inputs[1].name);
  }

  auto balanced = cast<IntegerAttr>(op->getAttr("balanced"));
  int64_t weights = inputs[0].type.getDimSize(1) *
                    (isOuter ? inputs[1] : output).type.getDimSize(1);
  NamedAttrList given;
  given.set("balanced", balanced);
  given.set(schedule::kFlopsAttr,
            builder.getF64FloatAttr(2 * static_cast<double>(weights) *
                                    static_cast<double>(balanced.getInt())));
  if (transposed)
    given.set("transposed", builder.getUnitAttr());
  if (accumulates)
    given.set("accumulate", builder.getUnitAttr());
  flush();
  buildBuiltin(builder, op->getLoc(), op->getName().stripDialect(),
               {{}, given.getDictionary(builder.getContext())}, inputs, output);
  values[accumulates ? sum : result] = pool.load(place.buffer, place.layout);
  return accumulates;
}

void Lowering::lower(spmd::RaggedAllToAllOp op) {
  auto findBuffer = [&](Value counts) {
    return (fillsInRowMajorOrder(get(counts), nn::getShape(counts))
                ? get(counts)
                : keepRowMajorCopy(counts))
        ->buffer;
  };
  if (op.getSent().getType().getNumElements() == 0) {
    values[op] = getZero(op);
    return;
  }
  Buffer *sent = findBuffer(op.getSent());
  Buffer *received = findBuffer(op.getReceived());
  Value input = getTensors(op.getInput()).front();

  spmd::RaggedAllToAllOp &reader = readers[std::minmax(sent, received)];
  bool known = reader && reader.getAxes() == op.getAxes() &&
               reader->getBlock()->findAncestorOpInBlock(*op);
  if (!known)
    reader = op;
  RankedTensorType type = op.getType();
  Value output =
      builder.create<tensor::EmptyOp>(op.getLoc(), type, ValueRange());
  bind(op, builder
               .create<exec::RaggedAllToAllOp>(
                   op.getLoc(), type, op.getAxes(), op.getMesh(),
                   countElements(type.getShape().drop_front()), op.getBack(),
                   known, input, sent->value, received->value, output)
               .getResult(0));
}

} // namespace shardwright::fuse
