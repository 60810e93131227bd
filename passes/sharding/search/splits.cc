// What strategy.h tells of splits without searching for one.

#include "shardwright/dialects/spmd/signature.h"
#include "shardwright/passes/common/annotations.h"
#include "shardwright/passes/sharding/search/routes.h"
#include "shardwright/passes/sharding/search/strategy.h"
#include "shardwright/rules/rule_table.h"

#include "mlir/Interfaces/DestinationStyleOpInterface.h"

using namespace mlir;

namespace shardwright::spmd {

std::optional<Layout> getLayout(const OpRule &rule, unsigned tensor,
                                const FactorAxes &factors) {
  const TensorFactors &described = rule.tensors[tensor];
  Layout layout;
  for (const DimFactors &dim : described.dims) {
    FactorAxes shares;
    for (unsigned factor : dim)
      shares.push_back(factors[factor]);
    std::optional<Axes> axes = joinDim(rule, dim, shares);
    if (!axes)
      return std::nullopt;
    layout.dims.push_back(std::move(*axes));
  }
  if (tensor >= rule.numOperands) {
    layout.reduction = rule.reduction;
    bool inRing = rule.ring && !factors[rule.ring->traveller].empty();
    for (unsigned factor = 0; factor < factors.size(); ++factor)
      if (!described.has(factor) && !rule.factors[factor].isOwn &&
          !llvm::is_contained(described.once, factor) &&
          !(inRing &&
            (factor == rule.ring->traveller || factor == rule.ring->leader)))
        llvm::append_range(layout.partial,
                           getAxesOffRoute(rule, factors, tensor, factor));
  }
  return layout;
}

bool areInConflict(const OpRule &rule, unsigned first, Axis firstAxis,
                   unsigned second, Axis secondAxis) {
  return firstAxis.overlaps(secondAxis) && !rule.areApart(first, second) &&
         !formsRoute(rule, first, firstAxis, second, secondAxis);
}

bool isSplittableConstant(Operation *op, RuleCache &rules) {
  if (op->getNumResults() != 1 || !isTensor(op->getResult(0)) ||
      (op->getNumOperands() != 0 && !isa<DestinationStyleOpInterface>(op) &&
       llvm::any_of(op->getOperands(), isTensor)))
    return false;
  const OpRule *rule = rules.lookup(op).value_or(nullptr);
  if (!rule || !(rule->pure || isMemoryEffectFree(op)))
    return false;
  // A body that works on tensors has layouts of its own, unless it is isolated.
  if (!op->hasTrait<OpTrait::IsIsolatedFromAbove>() &&
      op->walk([&](Operation *nested) {
          return nested != op &&
                         (llvm::any_of(nested->getOperands(), isTensor) ||
                          llvm::any_of(nested->getResults(), isTensor))
                     ? WalkResult::interrupt()
                     : WalkResult::advance();
        }).wasInterrupted())
    return false;
  const TensorFactors &result = rule->tensors.back();
  if (op->getNumOperands() != 0 && (result.dims.empty() || rule->positional))
    return false;
  for (auto [size, dim] : llvm::zip(result.type.getShape(), result.dims))
    if (!ShapedType::isDynamic(size) &&
        (dim.size() != 1 || rule->factors[dim[0]].multipleOf != 0 ||
         rule->factors[dim[0]].kind != FactorKind::Parallel))
      return false;
  return llvm::all_of(op->getOpOperands(), [&](OpOperand &operand) {
    if (!isTensor(operand.get()))
      return true;
    Operation *source = operand.get().getDefiningOp();
    return cast<DestinationStyleOpInterface>(op).isDpsInit(&operand) &&
           rule->tensors[operand.getOperandNumber()].dims == result.dims &&
           source && llvm::none_of(source->getOperands(), isTensor) &&
           isSplittableConstant(source, rules);
  });
}

SmallVector<StringAttr> getAxisNames(Operation *function, StringRef key) {
  if (auto names = function->getAttrOfType<ArrayAttr>(key))
    return llvm::to_vector(names.getAsRange<StringAttr>());
  if (auto name = function->getAttrOfType<StringAttr>(key))
    return {name};
  return {};
}

Axes getNamedAxes(const Mesh &mesh, Operation *function, StringRef key) {
  Axes axes;
  for (StringAttr name : getAxisNames(function, key))
    if (std::optional<Axis> axis = mesh.findAxis(name); axis && axis->size > 1)
      axes.push_back(*axis);
  return axes;
}

Axes getFsdpAxes(const Mesh &mesh, Operation *function) {
  return getNamedAxes(mesh, function, kFsdpAttr);
}

} // namespace shardwright::spmd
