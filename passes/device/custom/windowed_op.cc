#include "shardwright/passes/device/custom/windowed_op.h"

#include "shardwright/dialects/spmd/signature.h"
#include "shardwright/passes/device/custom/cut_windows.h"
#include "shardwright/passes/sharding/partition/neighbours.h"

using namespace mlir;
using namespace shardwright::spmd;

namespace shardwright::nn {

WindowedOp::WindowedOp(CustomOp op, LayoutTable &layouts)
    : op(op), layouts(&layouts),
      position(op->getAttrOfType<ArrayAttr>(kPositionAttr)) {}

/// Applies the rule to a copy of the op that has the whole tensors' types.
static llvm::Expected<OpRule> fitToWhole(CustomOp op, ArrayAttr position) {
  llvm::Expected<RulePattern> pattern = parseRule(op.getOpRule());
  if (!pattern)
    return pattern.takeError();
  Block arguments;
  OwningOpRef<Operation *> copy = op->cloneWithoutRegions();
  for (auto [index, shard] : llvm::enumerate(
           position ? position.getValue() : ArrayRef<Attribute>())) {
    Type type = getTensorType(getTensor(op, index))
                    .clone(cast<ShardAttr>(shard).getShape());
    if (index < op.getNumOperands())
      copy.get()->setOperand(index, arguments.addArgument(type, op.getLoc()));
    else
      getTensor(copy.get(), index).setType(type);
  }
  return applyRule(*pattern, copy.get());
}

FailureOr<WindowedOp> WindowedOp::read(CustomOp op, LayoutTable &layouts) {
  WindowedOp windowed(op, layouts);
  llvm::Expected<OpRule> rule = fitToWhole(op, windowed.position);
  if (!rule)
    return op.emitOpError("has a sharding rule that does not fit it: ")
           << llvm::toString(rule.takeError());
  windowed.rule = std::move(*rule);
  windowed.factors.resize(windowed.rule.factors.size());
  if (!windowed.position)
    return windowed;
  for (auto [tensor, shard] : llvm::zip(
           windowed.rule.tensors, windowed.position.getAsRange<ShardAttr>()))
    for (auto [index, dim] : llvm::enumerate(tensor.dims))
      if (dim.size() == 1 && !tensor.findWindow(index))
        windowed.factors[dim.front()] =
            layouts.read(shard.getSharding(), tensor.type)->dims[index];
  return windowed;
}

bool WindowedOp::splitsScan() const {
  return llvm::any_of(llvm::seq(factors.size()), [&](size_t factor) {
    return !factors[factor].empty() && rule.factors[factor].scan != Scan::None;
  });
}

bool WindowedOp::splitsWindow() const {
  return spmd::splitsWindow({op, &rule, {}, &factors});
}

ArrayAttr
WindowedOp::makeWhole(function_ref<bool(const TensorFactors &, size_t)> test) {
  SmallVector<Attribute> shards;
  for (auto [index, tensor, shard] :
       llvm::enumerate(rule.tensors, position.getValue())) {
    Shape shape(tensor.type.getShape());
    Layout layout =
        *layouts->read(cast<ShardAttr>(shard).getSharding(), tensor.type);
    for (size_t dim = 0; dim < shape.size(); ++dim) {
      if (!test(tensor, dim))
        continue;
      shape[dim] = getShape(getTensor(op, index))[dim];
      layout.dims[dim].clear();
    }
    shards.push_back(
        ShardAttr::get(op.getContext(), shape,
                       layouts->getAttr(layouts->intern(layout, shape))));
  }
  return ArrayAttr::get(op.getContext(), shards);
}

ArrayAttr WindowedOp::cutBody(RuleCache &rules) {
  if (!splitsWindow())
    return position;
  for (auto [factor, axes] : llvm::enumerate(factors))
    if (rule.hasWindow(factor))
      cutWindows(op, rule, factor, layouts->getMesh(), axes, rules);
  return makeWhole([&](const TensorFactors &tensor, size_t dim) {
    return tensor.dims[dim].size() == 1 && rule.hasWindow(tensor.dims[dim][0]);
  });
}

void WindowedOp::prepareKernel(OpBuilder &builder) {
  // A gradient has windows on its results, and takes its operands as they are.
  if (rule.copies || op.getOpName().ends_with(".grad"))
    return;
  if (!splitsWindow())
    for (auto [operand, tensor] :
         llvm::zip(op->getOpOperands(), rule.operands()))
      for (const Window &window : tensor.windows)
        operand.set(
            buildHalo(builder, op.getLoc(), layouts->getMesh(), operand.get(),
                      {window, tensor.type.getDimSize(window.dim),
                       rule.factors[tensor.dims[window.dim].front()].size}));
  if (position)
    op->setDiscardableAttr(
        kPositionAttr, makeWhole([](const TensorFactors &tensor, size_t dim) {
          return tensor.findWindow(dim) != nullptr;
        }));
}

} // namespace shardwright::nn
