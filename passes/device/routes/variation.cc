#include "shardwright/passes/device/routes/variation.h"

#include "shardwright/dialects/spmd/inputs_first.h"
#include "shardwright/dialects/spmd/ops.h"
#include "shardwright/dialects/spmd/signature.h"

#include "mlir/Interfaces/FunctionInterfaces.h"

using namespace mlir;

namespace shardwright::nn {

bool Variation::mentions(Attribute attribute, spmd::Axis axis) const {
  bool found = false;
  if (attribute)
    attribute.walk([&](spmd::AxisAttr other) {
      found |= mesh.resolve(other).overlaps(axis);
    });
  return found;
}

std::optional<bool> Variation::decide(Value value, spmd::Axis axis) const {
  Operation *op = value.getDefiningOp();
  if (!op) {
    auto argument = cast<BlockArgument>(value);
    auto function =
        dyn_cast<FunctionOpInterface>(argument.getOwner()->getParentOp());
    return !function || mentions(function.getArgAttr(argument.getArgNumber(),
                                                     spmd::kShardingAttr),
                                 axis);
  }
  if (isa<spmd::AllGatherOp, spmd::AllReduceOp>(op) &&
      llvm::is_contained(mesh.resolve(spmd::getAxisList(op)), axis))
    return false;
  if (op->getNumRegions() > 0 || isa<CallOpInterface>(op) ||
      mentions(op->getAttrDictionary(), axis))
    return true;
  return std::nullopt;
}

bool Variation::mayVary(Value value, spmd::Axis axis) {
  DenseMap<Value, bool> &varies = known[axis];
  visitInputsFirst(
      value, [&](Value next) { return varies.contains(next); },
      [&](Value next) -> SmallVector<Value> {
        std::optional<bool> answer = decide(next, axis);
        if (!answer)
          return next.getDefiningOp()->getOperands();
        varies[next] = *answer;
        return {};
      },
      [&](Value next) {
        bool answer =
            llvm::any_of(next.getDefiningOp()->getOperands(),
                         [&](Value input) { return varies.at(input); });
        varies[next] = answer;
      });
  return varies.at(value);
}

} // namespace shardwright::nn
