#include "shardwright/rules/upstream/scalar_ops.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace shardwright::spmd::upstream {

static bool givesBooleans(Operation *op) {
  return op->getNumResults() == 1 &&
         getElementTypeOrSelf(op->getResult(0)).isInteger(1);
}

// Collectives order integers as signed and false before true, and let a NaN
// win, which rules out `maxui` and `maxnumf`.
std::optional<Reduction> getReduction(Operation *op) {
  if (givesBooleans(op)) {
    if (isa<arith::OrIOp>(op))
      return Reduction::Max;
    if (isa<arith::AndIOp>(op))
      return Reduction::Min;
    return std::nullopt;
  }
  if (isa<arith::AddFOp, arith::AddIOp>(op))
    return Reduction::Sum;
  if (isa<arith::MaximumFOp, arith::MaxSIOp>(op))
    return Reduction::Max;
  if (isa<arith::MinimumFOp, arith::MinSIOp>(op))
    return Reduction::Min;
  return std::nullopt;
}

bool mayTrap(Operation *op) {
  if (isa<arith::DivSIOp, arith::DivUIOp, arith::CeilDivSIOp,
          arith::CeilDivUIOp, arith::FloorDivSIOp, arith::RemSIOp,
          arith::RemUIOp>(op)) {
    // A constant tensor may reach the op through a reshard, and gain padding.
    APInt divisor;
    return isa<TensorType>(op->getOperand(1).getType()) ||
           !matchPattern(op->getOperand(1), m_ConstantInt(&divisor)) ||
           !divisor.isStrictlyPositive();
  }
  return isa<math::IPowIOp>(op);
}

static bool keepsPartial(Reduction reduction, Operation *op,
                         ArrayRef<Share> operands) {
  auto are = [&](std::initializer_list<Share> shares) {
    return operands == ArrayRef(shares);
  };
  using enum Share;
  if (isa<arith::SelectOp>(op))
    return are({Whole, Partial, Partial});
  if (getReduction(op) == reduction)
    return are({Partial, Partial});
  if (reduction != Reduction::Sum || givesBooleans(op))
    return false;
  if (isa<arith::SubFOp, arith::SubIOp>(op))
    return are({Partial, Partial});
  if (isa<arith::MulFOp, arith::MulIOp>(op))
    return are({Partial, Whole}) || are({Whole, Partial});
  if (isa<arith::DivFOp>(op))
    return are({Partial, Whole});
  return isa<arith::NegFOp>(op) && are({Partial});
}

Share getShare(Reduction reduction, Operation *op, ArrayRef<Share> operands) {
  if (op->getNumRegions() == 0 &&
      llvm::count(operands, Share::Whole) == std::ssize(operands))
    return Share::Whole;
  return keepsPartial(reduction, op, operands) ? Share::Partial
                                               : Share::Useless;
}

} // namespace shardwright::spmd::upstream
