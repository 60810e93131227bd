#include "shardwright/dialects/nn/graph_builder.h"

using namespace mlir;

namespace shardwright::nn {

Value GraphBuilder::scalar(Type elementType, double number) {
  return fill(RankedTensorType::get({}, elementType), number);
}

Value GraphBuilder::integer(int64_t number) {
  return create<ConstantOp>(RankedTensorType::get({}, builder.getI64Type()),
                            TypedAttr(builder.getI64IntegerAttr(number)));
}

Value GraphBuilder::fill(Type tensorType, double number) {
  return create<ConstantOp>(llvm::cast<RankedTensorType>(tensorType), number);
}

Value GraphBuilder::iota(Dims shape, int64_t dim, Value offset) {
  return create<IotaOp>(RankedTensorType::get(shape, builder.getI64Type()), dim,
                        offset);
}

Value GraphBuilder::fromIndex(Value index) {
  return reshape(iota({1}, 0, index), {});
}

std::pair<Value, Value> GraphBuilder::materialize(Operand lhs, Operand rhs) {
  if (!lhs.value)
    lhs.value = scalar(getElementType(rhs.value), lhs.number);
  if (!rhs.value)
    rhs.value = scalar(getElementType(lhs.value), rhs.number);
  return {lhs.value, rhs.value};
}

Value GraphBuilder::add(Operand lhs, Operand rhs) {
  auto [a, b] = materialize(lhs, rhs);
  return make<AddOp>(a, b);
}

Value GraphBuilder::sub(Operand lhs, Operand rhs) {
  auto [a, b] = materialize(lhs, rhs);
  return make<SubOp>(a, b);
}

Value GraphBuilder::mul(Operand lhs, Operand rhs) {
  auto [a, b] = materialize(lhs, rhs);
  return make<MulOp>(a, b);
}

Value GraphBuilder::div(Operand lhs, Operand rhs) {
  auto [a, b] = materialize(lhs, rhs);
  return make<DivOp>(a, b);
}

Value GraphBuilder::compare(Comparison comparison, Operand lhs, Operand rhs) {
  auto [a, b] = materialize(lhs, rhs);
  return make<CompareOp>(comparison, a, b);
}

Value GraphBuilder::select(Value condition, Operand onTrue, Operand onFalse) {
  auto [a, b] = materialize(onTrue, onFalse);
  return make<SelectOp>(condition, a, b);
}

Value GraphBuilder::cast(Value x, Type elementType) {
  return getElementType(x) == elementType ? x : make<CastOp>(x, elementType);
}

Value GraphBuilder::castLike(Value x, Value model) {
  return cast(x, getElementType(model));
}

Value GraphBuilder::toF32(Value x) { return cast(x, builder.getF32Type()); }

Value GraphBuilder::reshape(Value x, Dims shape) {
  return getShape(x) == shape ? x : make<ReshapeOp>(x, shape);
}

Value GraphBuilder::unsqueeze(Value x, int64_t dim) {
  Shape shape(getShape(x));
  shape.insert(shape.begin() + dim, 1);
  return reshape(x, shape);
}

Value GraphBuilder::slice(Value x, int64_t dim, int64_t start, int64_t stop) {
  return make<SliceOp>(x, dim, start, stop);
}

Value GraphBuilder::spread(Value x, Value model, Dims dims) {
  return make<BroadcastOp>(getTensorType(x).clone(getShape(model)), x,
                           dropDims(getDimRange(0, getRank(model)), dims));
}

Value GraphBuilder::sum(Value x, Dims dims) {
  return make<ReduceOp>(ReduceKind::Sum, x, dims);
}

Value GraphBuilder::sumAll(Value x) {
  return sum(x, getDimRange(0, getRank(x)));
}

Value GraphBuilder::max(Value x, Dims dims) {
  return make<ReduceOp>(ReduceKind::Max, x, dims);
}

Value GraphBuilder::sumTo(Value x, Dims shape) {
  int64_t added = getRank(x) - std::ssize(shape);
  Shape dims = getDimRange(0, added);
  for (int64_t dim = added; dim < getRank(x); ++dim)
    if (getShape(x)[dim] != shape[dim - added])
      dims.push_back(dim);
  return reshape(sum(x, dims), shape);
}

StringRef getBatchLetters(int64_t count) {
  return StringRef("ABCDEFGHIJKLMNOPQRSTUVWXYZ").take_front(count);
}

} // namespace shardwright::nn
