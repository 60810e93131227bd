// Ops that make or move elements without computing on them.

#include "shardwright/passes/codegen/fuse/lowering.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;

namespace shardwright::fuse {

/// The coordinate along one dimension.
static Layout getCoordinate(int64_t dimension, int64_t rank) {
  Layout layout{Shape(rank, 0)};
  layout.strides[dimension] = 1;
  return layout;
}

void Lowering::lowerConstant(Value result, DenseElementsAttr elements) {
  if (elements.isSplat())
    values[result] = pool.constant(elements.getSplatValue<TypedAttr>());
  else
    bind(result, builder.create<exec::ConstantOp>(current->getLoc(),
                                                  result.getType(), elements));
}

void Lowering::lowerView(Operation *op, ExpressionPool::LayoutMap map) {
  values[op->getResult(0)] = pool.view(get(op->getOperand(0)), map);
}

void Lowering::lower(nn::IotaOp op) {
  Layout layout = getCoordinate(op.getDim(), nn::getRank(op));
  if (op.getOffset())
    layout = layout.slice(op.getDim(), op.getOffset());
  values[op] = pool.convert(pool.index(layout), nn::getElementType(op));
}

void Lowering::lower(nn::ReshapeOp op) {
  Value input = op.getInput();
  ArrayRef<int64_t> from = nn::getShape(input), to = nn::getShape(op);
  const Expression *reshaped = pool.reshape(get(input), from, to);
  if (!reshaped)
    reshaped =
        pool.reshape(copy(input, getRowMajorOrder(from.size())), from, to);
  values[op] = reshaped;
}

const Expression *Lowering::isInRange(const Expression *index, int64_t size) {
  return pool.compute(index, [size](ImplicitLocOpBuilder &b, ValueRange x) {
    return b.createOrFold<arith::CmpIOp>(
        arith::CmpIPredicate::ult, x[0],
        b.create<arith::ConstantOp>(b.getI64IntegerAttr(size)));
  });
}

void Lowering::lower(nn::PadOp op) {
  const Expression *padding = pool.constant(op.getValue());
  int64_t dimension = op.getDim();
  int64_t size = nn::getShape(op.getInput())[dimension];
  if (size == 0) {
    values[op] = padding;
    return;
  }
  const Expression *input = getView(op.getInput());
  Layout coordinate = getCoordinate(dimension, nn::getRank(op));
  const Expression *inside =
      isInRange(pool.index(coordinate.slice(dimension, -op.getLow())), size);
  const Expression *element =
      pool.load(input->buffer, input->layout.slice(dimension, -op.getLow()),
                nullptr, inside);
  define(op, pool.compute({inside, element, padding},
                          [](ImplicitLocOpBuilder &b, ValueRange x) -> Value {
                            return b.create<arith::SelectOp>(x[0], x[1], x[2]);
                          }));
}

Layout Lowering::getPieceLayout(OpOperand &operand) {
  auto concat = cast<nn::ConcatOp>(operand.getOwner());
  auto [starts, isNew] =
      pieceStarts.try_emplace(concat, std::vector<int64_t>{0});
  if (isNew)
    for (Value input : concat.getInputs())
      starts->second.push_back(starts->second.back() +
                               nn::getShape(input)[concat.getDim()]);
  int64_t start = starts->second[operand.getOperandNumber()];
  return Layout::getDense(nn::getShape(concat), uses.getOrder(concat))
      .slice(concat.getDim(), start);
}

std::optional<Lowering::Piece> Lowering::findPiece(Value value) {
  if (!value.hasOneUse() ||
      value.user_begin()->getBlock() != current->getBlock())
    return std::nullopt;
  OpOperand &use = *value.use_begin();
  Operation *user = use.getOwner();
  if (isa<nn::ConcatOp>(user))
    return Piece{&use, getPieceLayout(use)};
  if (isa<nn::LeadingRowsOp>(user) && use.getOperandNumber() == 0)
    return findPiece(user->getResult(0));
  if (!isa<nn::TransposeOp, nn::ReshapeOp>(user))
    return std::nullopt;

  std::optional<Piece> piece = findPiece(user->getResult(0));
  if (!piece)
    return std::nullopt;
  std::optional<Layout> layout;
  if (auto transpose = dyn_cast<nn::TransposeOp>(user))
    layout = piece->layout.transpose(
        invertPermutationVector(transpose.getPermutation()));
  else
    layout = piece->layout.reshape(nn::getShape(user->getResult(0)),
                                   nn::getShape(value));
  if (!layout)
    return std::nullopt;
  return Piece{piece->operand, *layout};
}

Destination Lowering::claim(const Piece &piece) {
  claimed.insert(piece.operand);
  Value concat = piece.operand->getOwner()->getResult(0);
  Buffer *next =
      allocate(nn::getTensorType(concat), uses.getOrder(concat)).buffer;
  return {next, piece.layout,
          std::exchange(concatenations[piece.operand->getOwner()], next)};
}

void Lowering::lower(nn::ConcatOp op) {
  for (OpOperand &operand : op->getOpOperands()) {
    ArrayRef<int64_t> shape = nn::getShape(operand.get());
    if (!claimed.contains(&operand) && countElements(shape) > 0)
      store(get(operand.get()), shape,
            claim({&operand, getPieceLayout(operand)}),
            getLimit(op.getDim() == 0 ? operand.get() : op));
  }
  values[op] = pool.load(concatenations[op],
                         Layout::getDense(nn::getShape(op), uses.getOrder(op)));
}

void Lowering::lower(nn::DynamicUpdateOp op) {
  ArrayRef<int64_t> shape = nn::getShape(op.getUpdate());
  if (countElements(shape) == 0) {
    values[op] = get(op.getInput());
    return;
  }
  Destination whole = overwrite(fillsBuffer(op.getInput())
                                    ? get(op.getInput())
                                    : copy(op.getInput(), uses.getOrder(op)));
  store(get(op.getUpdate()), shape,
        {whole.buffer, whole.layout.slice(op.getDim(), op.getOffset()),
         whole.init});
  values[op] = pool.load(whole.buffer, whole.layout);
}

} // namespace shardwright::fuse
