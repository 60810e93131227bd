// Folds that drop an op or skip its producer. None of them grows a constant.

#include "mlir/IR/Matchers.h"
#include "shardwright/dialects/nn/elementwise_ops.h"
#include "shardwright/dialects/nn/layout_ops.h"
#include "shardwright/dialects/nn/linear_ops.h"

using namespace mlir;

namespace shardwright::nn {

static bool isZero(Attribute constant) {
  return matchPattern(constant, m_Zero()) ||
         matchPattern(constant, m_AnyZeroFloat());
}

static bool isOne(Attribute constant) {
  return matchPattern(constant, m_One()) ||
         matchPattern(constant, m_OneFloat());
}

static bool isAllOnes(Attribute constant) {
  APInt bits;
  return matchPattern(constant, m_ConstantInt(&bits)) && bits.isAllOnes();
}

/// `value`, if it can stand for the op's result.
static OpFoldResult ifSameType(Operation *op, Value value) {
  return value.getType() == op->getResult(0).getType() ? value : OpFoldResult();
}

static OpFoldResult foldIdentity(Operation *op, ArrayRef<Attribute> constants,
                                 bool (*isIdentity)(Attribute), bool commutes) {
  if (isIdentity(constants[1]))
    return ifSameType(op, op->getOperand(0));
  if (commutes && isIdentity(constants[0]))
    return ifSameType(op, op->getOperand(1));
  return {};
}

/// Folds an op that only moves or repeats the elements of its first operand.
static OpFoldResult foldMovement(Operation *op, Attribute input) {
  if (auto splat = dyn_cast_if_present<SplatElementsAttr>(input))
    return splat.resizeSplat(getTensorType(op->getResult(0)));
  return ifSameType(op, op->getOperand(0));
}

OpFoldResult AddOp::fold(FoldAdaptor adaptor) {
  return foldIdentity(*this, adaptor.getOperands(), isZero, true);
}

OpFoldResult SubOp::fold(FoldAdaptor adaptor) {
  return foldIdentity(*this, adaptor.getOperands(), isZero, false);
}

OpFoldResult MulOp::fold(FoldAdaptor adaptor) {
  return foldIdentity(*this, adaptor.getOperands(), isOne, true);
}

OpFoldResult DivOp::fold(FoldAdaptor adaptor) {
  return foldIdentity(*this, adaptor.getOperands(), isOne, false);
}

OpFoldResult AndOp::fold(FoldAdaptor adaptor) {
  return foldIdentity(*this, adaptor.getOperands(), isAllOnes, true);
}

OpFoldResult OrOp::fold(FoldAdaptor adaptor) {
  return foldIdentity(*this, adaptor.getOperands(), isZero, true);
}

OpFoldResult SelectOp::fold(FoldAdaptor adaptor) {
  if (isOne(adaptor.getCondition()) || getOnTrue() == getOnFalse())
    return ifSameType(*this, getOnTrue());
  if (isZero(adaptor.getCondition()))
    return ifSameType(*this, getOnFalse());
  return {};
}

OpFoldResult CastOp::fold(FoldAdaptor) {
  // f32 holds every narrower float exactly, so the way back loses nothing.
  auto widening = getInput().getDefiningOp<CastOp>();
  if (widening && !widening.getKeepsPartial() && !getKeepsPartial() &&
      getElementType(widening).isF32() &&
      isa<FloatType>(getElementType(*this)) &&
      widening.getInput().getType() == getType())
    return widening.getInput();
  return ifSameType(*this, getInput());
}

OpFoldResult ConstantOp::fold(FoldAdaptor) { return getElements(); }

OpFoldResult BroadcastOp::fold(FoldAdaptor adaptor) {
  if (OpFoldResult folded = foldMovement(*this, adaptor.getInput()))
    return folded;
  auto inner = getInput().getDefiningOp<BroadcastOp>();
  if (!inner)
    return {};
  Shape dims;
  for (int64_t dim : inner.getDims())
    dims.push_back(getDims()[dim]);
  setDims(dims);
  getInputMutable().assign(inner.getInput());
  return getResult();
}

OpFoldResult ReshapeOp::fold(FoldAdaptor adaptor) {
  if (auto elements =
          dyn_cast_if_present<DenseElementsAttr>(adaptor.getInput()))
    return elements.reshape(getTensorType(*this));
  if (auto inner = getInput().getDefiningOp<ReshapeOp>()) {
    if (inner.getInput().getType() == getType())
      return inner.getInput();
    getInputMutable().assign(inner.getInput());
    return getResult();
  }
  return ifSameType(*this, getInput());
}

OpFoldResult TransposeOp::fold(FoldAdaptor adaptor) {
  if (llvm::is_sorted(getPermutation()) ||
      isa_and_present<SplatElementsAttr>(adaptor.getInput()))
    return foldMovement(*this, adaptor.getInput());
  auto inner = getInput().getDefiningOp<TransposeOp>();
  if (!inner)
    return {};
  Shape permutation;
  for (int64_t dim : getPermutation())
    permutation.push_back(inner.getPermutation()[dim]);
  if (llvm::is_sorted(permutation))
    return inner.getInput();
  setPermutation(permutation);
  getInputMutable().assign(inner.getInput());
  return getResult();
}

OpFoldResult SliceOp::fold(FoldAdaptor adaptor) {
  auto concat = getInput().getDefiningOp<ConcatOp>();
  if (concat && concat.getDim() == getDim() && getStep() == 1) {
    int64_t start = 0;
    for (Value piece : concat.getInputs()) {
      if (start == getStart() && piece.getType() == getType())
        return piece;
      start += getShape(piece)[getDim()];
    }
  }
  return foldMovement(*this, adaptor.getInput());
}

OpFoldResult ConcatOp::fold(FoldAdaptor) {
  for (Value input : getInputs())
    if (input.getType() == getType())
      return input;
  return {};
}

OpFoldResult PadOp::fold(FoldAdaptor) { return ifSameType(*this, getInput()); }

OpFoldResult DynamicSliceOp::fold(FoldAdaptor adaptor) {
  return foldMovement(*this, adaptor.getInput());
}

OpFoldResult DynamicUpdateOp::fold(FoldAdaptor) {
  return ifSameType(*this, getUpdate());
}

OpFoldResult ReduceOp::fold(FoldAdaptor) {
  return ifSameType(*this, getInput());
}

} // namespace shardwright::nn
