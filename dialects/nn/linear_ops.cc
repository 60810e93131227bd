#include "shardwright/dialects/nn/linear_ops.h"

#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;

#define GET_OP_CLASSES
#include "shardwright/dialects/nn/linear_ops.cc.inc"

namespace shardwright::nn {

void NNDialect::registerLinearOps() {
  addOperations<
#define GET_OP_LIST
#include "shardwright/dialects/nn/linear_ops.cc.inc"
      >();
}

void ReduceOp::build(OpBuilder &builder, OperationState &state, ReduceKind kind,
                     Value input, ArrayRef<int64_t> dims) {
  build(builder, state,
        getTensorType(input).clone(dropDims(getShape(input), dims)), kind,
        input, dims);
}

LogicalResult ReduceOp::verify() {
  int64_t previous = -1;
  for (int64_t dim : getDims()) {
    if (failed(verifyDim(*this, dim, getInput())))
      return failure();
    if (dim <= std::exchange(previous, dim))
      return emitOpError("needs increasing dims");
  }
  RankedTensorType input = getTensorType(getInput());
  if (getKind() == ReduceKind::Mean && !isa<FloatType>(input.getElementType()))
    return emitOpError("takes the mean of floats only");
  if (getKind() == ReduceKind::Sum && input.getElementType().isInteger(1))
    return emitOpError("cannot sum booleans; cast them first");
  return verifyType(*this, "result", *this,
                    input.clone(dropDims(input.getShape(), getDims())));
}

void TopKOp::build(OpBuilder &builder, OperationState &state, Value input,
                   int64_t dim, int64_t k, bool smallest, bool whole) {
  RankedTensorType type = resizeDim(getTensorType(input), dim, k);
  build(builder, state, type, type.clone(builder.getI64Type()), input, dim,
        smallest, whole);
}

LogicalResult TopKOp::verify() {
  if (failed(verifyDim(*this, getDim(), getInput())) ||
      failed(verifyDim(*this, getDim(), getValues())))
    return failure();
  int64_t k = getShape(getValues())[getDim()];
  if (int64_t size = getShape(getInput())[getDim()]; k > size)
    return emitOpError("cannot pick ") << k << " of " << size << " elements";
  RankedTensorType type = resizeDim(getTensorType(getInput()), getDim(), k);
  return success(
      succeeded(verifyType(*this, "values", getValues(), type)) &&
      succeeded(verifyShape(*this, "indices", getIndices(), type.getShape())));
}

LogicalResult ArgmaxOp::verify() {
  if (failed(verifyDim(*this, getDim(), getInput())))
    return failure();
  return verifyShape(*this, "result", *this,
                     dropDims(getShape(getInput()), getDim()));
}

LogicalResult CumsumOp::verify() { return verifyDim(*this, getDim(), *this); }

LogicalResult CummaxOp::verify() { return verifyDim(*this, getDim(), *this); }

LogicalResult CumsumGradOp::verify() {
  return verifyDim(*this, getDim(), *this);
}

/// Null if the operands do not fit.
static RankedTensorType getProductType(Value lhs, Value rhs) {
  ArrayRef<int64_t> left = getShape(lhs);
  ArrayRef<int64_t> right = getShape(rhs);
  if (left.size() < 2 || right.size() < 2 || left.back() != right.end()[-2] ||
      getElementType(lhs) != getElementType(rhs))
    return {};
  std::optional<Shape> shape =
      broadcastShapes(left.drop_back(2), right.drop_back(2));
  if (!shape)
    return {};
  shape->append({left.end()[-2], right.back()});
  return getTensorType(lhs).clone(*shape);
}

LogicalResult MatmulOp::verify() {
  RankedTensorType type = getProductType(getLhs(), getRhs());
  if (!type)
    return emitOpError("cannot multiply ")
           << getLhs().getType() << " by " << getRhs().getType();
  if (failed(verifyLeadingDims(*this, type.getRank() - 2)))
    return failure();
  return verifyType(*this, "result", *this, type);
}

void EinsumOp::build(OpBuilder &builder, OperationState &state,
                     StringRef equation, Value lhs, Value rhs,
                     Type elementType) {
  EinsumTerms terms(equation);
  Shape shape;
  for (char letter : terms.result)
    shape.push_back(terms.lhs.contains(letter)
                        ? getShape(lhs)[terms.lhs.find(letter)]
                        : getShape(rhs)[terms.rhs.find(letter)]);
  build(builder, state,
        RankedTensorType::get(shape,
                              elementType ? elementType : getElementType(lhs)),
        equation, lhs, rhs);
}

LogicalResult EinsumOp::verify() { return verifyEinsum(*this, getEquation()); }

static RankedTensorType getRowsType(Value table, Value ids) {
  Shape shape(getShape(ids));
  shape.push_back(getShape(table).back());
  return getTensorType(table).clone(shape);
}

static LogicalResult verifyLookup(Operation *op, Value table, Value ids,
                                  StringRef name, Value rows) {
  if (getRank(table) != 2)
    return op->emitOpError("needs a table of two dimensions");
  return verifyType(op, name, rows, getRowsType(table, ids));
}

void EmbeddingOp::build(OpBuilder &builder, OperationState &state, Value table,
                        Value ids) {
  build(builder, state, getRowsType(table, ids), table, ids, IntegerAttr());
}

LogicalResult EmbeddingOp::verify() {
  return verifyLookup(*this, getTable(), getIds(), "result", *this);
}

LogicalResult EmbeddingGradOp::verify() {
  return verifyLookup(*this, *this, getIds(), "grad", getGrad());
}

static LogicalResult verifyGather(Operation *op, Value source, Value indices,
                                  int64_t dim, StringRef name, Value picked) {
  if (failed(verifyDim(op, dim, source)) || failed(verifyDim(op, dim, indices)))
    return failure();
  RankedTensorType type =
      resizeDim(getTensorType(source), dim, getShape(indices)[dim]);
  return success(
      succeeded(verifyShape(op, "indices", indices, type.getShape())) &&
      succeeded(verifyType(op, name, picked, type)));
}

void GatherOp::build(OpBuilder &builder, OperationState &state, Value input,
                     Value indices, int64_t dim) {
  build(builder, state, getTensorType(input).clone(getShape(indices)), input,
        indices, dim);
}

LogicalResult GatherOp::verify() {
  return verifyGather(*this, getInput(), getIndices(), getDim(), "result",
                      *this);
}

LogicalResult ScatterOp::verify() {
  return verifyGather(*this, getInput(), getIndices(), getDim(), "updates",
                      getUpdates());
}

LogicalResult ScatterReduceOp::verify() {
  if (getKind() == ReduceKind::Mean)
    return emitOpError("takes a sum, a maximum or a minimum, but no mean");
  return verifyGather(*this, getInput(), getIndices(), getDim(), "updates",
                      getUpdates());
}

LogicalResult GatherGradOp::verify() {
  return verifyGather(*this, *this, getIndices(), getDim(), "grad", getGrad());
}

} // namespace shardwright::nn
