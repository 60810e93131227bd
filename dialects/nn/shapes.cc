#include "shardwright/dialects/nn/shapes.h"

#include "mlir/IR/Operation.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace shardwright::nn {

Shape getDimRange(int64_t begin, int64_t end) {
  return llvm::to_vector<6>(llvm::seq(begin, end));
}

RankedTensorType resizeDim(RankedTensorType type, int64_t dim, int64_t size) {
  Shape shape(type.getShape());
  shape[dim] = size;
  return type.clone(shape);
}

Shape dropDims(ArrayRef<int64_t> shape, ArrayRef<int64_t> dims) {
  Shape kept;
  for (auto [dim, size] : llvm::enumerate(shape))
    if (!llvm::is_contained(dims, static_cast<int64_t>(dim)))
      kept.push_back(size);
  return kept;
}

std::optional<Shape> broadcastShapes(ArrayRef<int64_t> lhs,
                                     ArrayRef<int64_t> rhs) {
  if (lhs.size() < rhs.size())
    std::swap(lhs, rhs);
  Shape shape(lhs);
  for (auto [size, other] :
       llvm::zip(llvm::reverse(shape), llvm::reverse(rhs))) {
    if (size == 1)
      size = other;
    else if (other != 1 && other != size)
      return std::nullopt;
  }
  return shape;
}

RankedTensorType getBroadcastType(ValueRange values) {
  Shape shape;
  for (Value value : values)
    shape = broadcastShapes(shape, getShape(value)).value_or(shape);
  return getTensorType(values.front()).clone(shape);
}

EinsumTerms::EinsumTerms(StringRef equation) {
  StringRef operands;
  std::tie(operands, result) = equation.split("->");
  std::tie(lhs, rhs) = operands.split(',');
}

LogicalResult verifyProductTypes(Operation *op) {
  Type element = getElementType(op->getOperand(0));
  if (getElementType(op->getOperand(1)) != element)
    return op->emitOpError("needs operands of one element type");
  if (Type result = getElementType(op->getResult(0));
      result != element && !result.isF32())
    return op->emitOpError(
        "needs a result of the operands' element type or f32");
  return success();
}

LogicalResult verifyEinsum(Operation *op, StringRef equation,
                           std::optional<std::pair<StringRef, Value>> ids) {
  if (equation.count(',') != 1 || equation.count("->") != 1)
    return op->emitOpError("needs an equation of the form \"ik,kj->ij\"");
  EinsumTerms terms(equation);
  SmallVector<std::pair<StringRef, Value>> tensors = {
      {terms.lhs, op->getOperand(0)},
      {terms.rhs, op->getOperand(1)},
      {terms.result, op->getResult(0)}};
  if (ids)
    tensors.push_back(*ids);
  llvm::SmallDenseMap<char, int64_t, 16> sizes;
  for (auto [term, tensor] : tensors) {
    if (std::ssize(term) != getRank(tensor) ||
        !llvm::all_of(term, llvm::isAlpha))
      return op->emitOpError("needs one letter for each dimension of ")
             << tensor.getType() << ", not \"" << term << '"';
    for (auto [letter, size] : llvm::zip_equal(term, getShape(tensor))) {
      if (term.count(letter) != 1 || (!ids && equation.count(letter) < 2))
        return op->emitOpError("needs '")
               << letter << "' in two or three terms, once in each";
      if (sizes.try_emplace(letter, size).first->second != size)
        return op->emitOpError("gives '")
               << letter << "' the sizes " << sizes[letter] << " and " << size;
    }
  }
  return verifyProductTypes(op);
}

LogicalResult verifyBroadcast(Operation *op) {
  Shape shape;
  for (Value operand : op->getOperands()) {
    std::optional<Shape> common = broadcastShapes(shape, getShape(operand));
    if (!common)
      return op->emitOpError("cannot broadcast [")
             << ArrayRef(shape) << "] with [" << getShape(operand) << ']';
    shape = *common;
  }
  return verifyShape(op, "result", op->getResult(0), shape);
}

LogicalResult verifyDim(Operation *op, int64_t dim, Value value) {
  if (dim >= 0 && dim < getRank(value))
    return success();
  return op->emitOpError("names dimension ")
         << dim << ", which " << value.getType() << " does not have";
}

LogicalResult verifyLeadingDims(Operation *op, int64_t count) {
  if (count > 26)
    return op->emitOpError("has more than 26 leading dimensions");
  return success();
}

LogicalResult verifyShape(Operation *op, StringRef name, Value value,
                          ArrayRef<int64_t> expected) {
  if (!value || getShape(value) == expected)
    return success();
  return op->emitOpError("needs ") << name << " of shape [" << expected
                                   << "], not [" << getShape(value) << ']';
}

LogicalResult verifyType(Operation *op, StringRef name, Value value,
                         Type expected) {
  if (!value || value.getType() == expected)
    return success();
  return op->emitOpError("needs ")
         << name << " of type " << expected << ", not " << value.getType();
}

LogicalResult verifyProbability(Operation *op, StringRef name, double value) {
  if (value >= 0 && value <= 1)
    return success();
  return op->emitOpError("needs ") << name << " between 0 and 1";
}

} // namespace shardwright::nn
