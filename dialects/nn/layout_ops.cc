#include "shardwright/dialects/nn/layout_ops.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

#define GET_OP_CLASSES
#include "shardwright/dialects/nn/layout_ops.cc.inc"

namespace shardwright::nn {

void NNDialect::registerLayoutOps() {
  addOperations<
#define GET_OP_LIST
#include "shardwright/dialects/nn/layout_ops.cc.inc"
      >();
}

void ConstantOp::build(OpBuilder &builder, OperationState &state,
                       RankedTensorType type, double value) {
  Type element = type.getElementType();
  TypedAttr scalar;
  if (isa<FloatType>(element))
    scalar = builder.getFloatAttr(element, value);
  else if (element.isInteger(1))
    scalar = builder.getBoolAttr(value != 0);
  else
    scalar = builder.getIntegerAttr(element, static_cast<int64_t>(value));
  build(builder, state, Type(type), scalar);
}

void ConstantOp::build(OpBuilder &builder, OperationState &state,
                       DenseElementsAttr elements) {
  TypedAttr value = elements.isSplat()
                        ? cast<TypedAttr>(elements.getSplatValue<Attribute>())
                        : cast<TypedAttr>(elements);
  build(builder, state, Type(elements.getType()), value);
}

DenseElementsAttr ConstantOp::getElements() {
  if (isScalar())
    return DenseElementsAttr::get(getTensorType(*this), Attribute(getValue()));
  return cast<DenseElementsAttr>(getValue());
}

ParseResult ConstantOp::parse(OpAsmParser &parser, OperationState &result) {
  DenseElementsAttr elements;
  if (parser.parseOptionalAttrDict(result.attributes) ||
      parser.parseAttribute(elements))
    return failure();
  OpBuilder builder(parser.getContext());
  build(builder, result, elements);
  return success();
}

void ConstantOp::print(OpAsmPrinter &printer) {
  printer.printOptionalAttrDict((*this)->getAttrs(), {getValueAttrName()});
  printer << ' ' << getElements();
}

LogicalResult ConstantOp::verify() {
  if (!isa<FloatAttr, IntegerAttr, DenseElementsAttr>(getValue()))
    return emitOpError("needs a number or dense elements as its value");
  Type expected = isScalar() ? getElementType(*this) : Type(getType());
  if (getValue().getType() != expected)
    return emitOpError("needs a value of type ") << expected;
  return success();
}

LogicalResult IotaOp::verify() { return verifyDim(*this, getDim(), *this); }

void BroadcastOp::build(OpBuilder &builder, OperationState &state, Value input,
                        ArrayRef<int64_t> shape) {
  int64_t rank = std::ssize(shape);
  build(builder, state, getTensorType(input).clone(shape), input,
        getDimRange(rank - getRank(input), rank));
}

LogicalResult BroadcastOp::verify() {
  if (std::ssize(getDims()) != getRank(getInput()))
    return emitOpError("needs one entry in dims for each input dimension");
  int64_t previous = -1;
  for (auto [size, dim] : llvm::zip_equal(getShape(getInput()), getDims())) {
    if (failed(verifyDim(*this, dim, *this)))
      return failure();
    if (dim <= std::exchange(previous, dim))
      return emitOpError("needs increasing dims");
    if (size != 1 && size != getShape(*this)[dim])
      return emitOpError("cannot broadcast size ")
             << size << " to " << getShape(*this)[dim];
  }
  return success();
}

void ReshapeOp::build(OpBuilder &builder, OperationState &state, Value input,
                      ArrayRef<int64_t> shape) {
  build(builder, state, getTensorType(input).clone(shape), input);
}

LogicalResult ReshapeOp::verify() {
  int64_t before = getTensorType(getInput()).getNumElements();
  int64_t after = getTensorType(*this).getNumElements();
  if (before != after)
    return emitOpError("cannot make ") << after << " elements of " << before;
  return success();
}

static RankedTensorType getTransposedType(Value input,
                                          ArrayRef<int64_t> permutation) {
  Shape shape;
  for (int64_t dim : permutation)
    shape.push_back(getShape(input)[dim]);
  return getTensorType(input).clone(shape);
}

void TransposeOp::build(OpBuilder &builder, OperationState &state, Value input,
                        ArrayRef<int64_t> permutation) {
  build(builder, state, getTransposedType(input, permutation), input,
        permutation);
}

LogicalResult TransposeOp::verify() {
  if (!std::ranges::is_permutation(getPermutation(),
                                   getDimRange(0, getRank(getInput()))))
    return emitOpError("needs a permutation of the input's dimensions");
  return verifyType(*this, "result", *this,
                    getTransposedType(getInput(), getPermutation()));
}

void SliceOp::build(OpBuilder &builder, OperationState &state, Value input,
                    int64_t dim, int64_t start, int64_t stop, int64_t step) {
  int64_t size = llvm::divideCeilSigned(stop - start, step);
  build(builder, state, resizeDim(getTensorType(input), dim, size), input, dim,
        start, stop, step);
}

LogicalResult SliceOp::verify() {
  if (failed(verifyDim(*this, getDim(), getInput())))
    return failure();
  int64_t size = getShape(getInput())[getDim()];
  if (getStart() < 0 || getStart() > getStop() || getStop() > size)
    return emitOpError("needs 0 <= start <= stop <= ") << size;
  if (getStep() <= 0)
    return emitOpError("needs a positive step");
  int64_t count = llvm::divideCeilSigned(getStop() - getStart(), getStep());
  return verifyType(*this, "result", *this,
                    resizeDim(getTensorType(getInput()), getDim(), count));
}

static RankedTensorType getConcatenatedType(ValueRange inputs, int64_t dim) {
  int64_t size = 0;
  for (Value input : inputs)
    size += getShape(input)[dim];
  return resizeDim(getTensorType(inputs.front()), dim, size);
}

void ConcatOp::build(OpBuilder &builder, OperationState &state,
                     ValueRange inputs, int64_t dim) {
  build(builder, state, getConcatenatedType(inputs, dim), inputs, dim);
}

/// Checks that `value` is like `model` but for the size of `dim`.
static LogicalResult verifyResized(Operation *op, StringRef name, Value value,
                                   Value model, int64_t dim) {
  if (failed(verifyDim(op, dim, value)) || failed(verifyDim(op, dim, model)))
    return failure();
  return verifyType(op, name, value,
                    resizeDim(getTensorType(model), dim, getShape(value)[dim]));
}

LogicalResult ConcatOp::verify() {
  if (getInputs().empty())
    return emitOpError("needs an input");
  for (Value input : getInputs())
    if (failed(verifyResized(*this, "input", input, getInputs()[0], getDim())))
      return failure();
  return verifyType(*this, "result", *this,
                    getConcatenatedType(getInputs(), getDim()));
}

static RankedTensorType getPaddedType(Value input, int64_t dim, int64_t added) {
  return resizeDim(getTensorType(input), dim, getShape(input)[dim] + added);
}

void PadOp::build(OpBuilder &builder, OperationState &state, Value input,
                  int64_t dim, int64_t low, int64_t high, TypedAttr value) {
  build(builder, state, getPaddedType(input, dim, low + high), input, dim, low,
        high, value ? value : builder.getZeroAttr(getElementType(input)));
}

LogicalResult PadOp::verify() {
  if (failed(verifyDim(*this, getDim(), getInput())))
    return failure();
  if (getLow() < 0 || getHigh() < 0)
    return emitOpError("cannot pad by a negative count");
  if (!isa<FloatAttr, IntegerAttr>(getValue()) ||
      getValue().getType() != getElementType(getInput()))
    return emitOpError("needs a value of type ") << getElementType(getInput());
  return verifyType(*this, "result", *this,
                    getPaddedType(getInput(), getDim(), getLow() + getHigh()));
}

static LogicalResult verifyWindow(Operation *op, StringRef name, Value window,
                                  Value input, int64_t dim) {
  if (failed(verifyResized(op, name, window, input, dim)))
    return failure();
  if (getShape(window)[dim] > getShape(input)[dim])
    return op->emitOpError() << name << " is larger than the input";
  return success();
}

void DynamicSliceOp::build(OpBuilder &builder, OperationState &state,
                           Value input, Value offset, int64_t dim,
                           int64_t size) {
  build(builder, state, resizeDim(getTensorType(input), dim, size), input,
        offset, dim);
}

LogicalResult DynamicSliceOp::verify() {
  return verifyWindow(*this, "result", *this, getInput(), getDim());
}

LogicalResult DynamicUpdateOp::verify() {
  return verifyWindow(*this, "update", getUpdate(), getInput(), getDim());
}

} // namespace shardwright::nn
