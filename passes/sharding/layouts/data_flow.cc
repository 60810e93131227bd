#include "shardwright/passes/sharding/layouts/data_flow.h"

#include "shardwright/dialects/spmd/signature.h"
#include "shardwright/passes/common/annotations.h"

#include "mlir/Interfaces/CallInterfaces.h"
#include "mlir/Interfaces/ControlFlowInterfaces.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;

namespace shardwright::spmd {

bool isControlFlow(Operation *op) {
  if (op->getNumRegions() != 0)
    return isa<RegionBranchOpInterface>(op);
  return op->hasTrait<OpTrait::IsTerminator>() &&
         isa<RegionBranchTerminatorOpInterface>(op) &&
         isa<RegionBranchOpInterface>(op->getParentOp());
}

FunctionOpInterface getCallee(Operation *op, SymbolTableCollection &symbols) {
  auto call = dyn_cast<CallOpInterface>(op);
  if (!call)
    return nullptr;
  auto callee = dyn_cast_or_null<FunctionOpInterface>(
      call.resolveCallableInTable(&symbols));
  return callee && !callee.isExternal() ? callee : nullptr;
}

FunctionOpInterface getReturningFunction(Operation *op) {
  return op->hasTrait<OpTrait::ReturnLike>()
             ? dyn_cast<FunctionOpInterface>(op->getParentOp())
             : nullptr;
}

BlockArgument getUpdatedParameter(FunctionOpInterface function,
                                  unsigned result) {
  auto index = function.getResultAttrOfType<IntegerAttr>(result, kUpdatesAttr);
  if (!index)
    return nullptr;
  BlockArgument argument =
      function.getArgument(index.getValue().getZExtValue());
  return isParameter(argument) ? argument : nullptr;
}

SmallVector<Flow> getFlows(Operation *op, SymbolTableCollection &symbols) {
  llvm::MapVector<OpOperand *, SmallVector<Value, 2>> targets;
  auto connect = [&](OperandRange sources, ValueRange inputs) {
    for (auto [index, input] : llvm::enumerate(inputs))
      if (isTensor(input))
        targets[&sources.getBase()[index]].push_back(input);
  };

  SmallVector<RegionSuccessor> successors;
  if (FunctionOpInterface callee = getCallee(op, symbols)) {
    connect(cast<CallOpInterface>(op).getArgOperands(), callee.getArguments());
  } else if (auto branch = dyn_cast<RegionBranchOpInterface>(op)) {
    branch.getSuccessorRegions(RegionBranchPoint::parent(), successors);
    for (RegionSuccessor &next : successors)
      connect(branch.getEntrySuccessorOperands(next),
              next.getSuccessorInputs());
  } else if (isControlFlow(op)) {
    auto terminator = cast<RegionBranchTerminatorOpInterface>(op);
    terminator.getSuccessorRegions(SmallVector<Attribute>(op->getNumOperands()),
                                   successors);
    for (RegionSuccessor &next : successors)
      connect(terminator.getSuccessorOperands(next), next.getSuccessorInputs());
  }

  SmallVector<Flow> flows;
  for (auto &[source, values] : targets)
    flows.push_back({source, std::move(values)});
  return flows;
}

SmallVector<Value> getValuesWithoutFlow(Operation *op,
                                        SymbolTableCollection &symbols) {
  SmallVector<Value> values(op->getResults());
  SmallVector<Flow> flows = getFlows(op, symbols);
  for (Region &region : op->getRegions()) {
    if (region.empty())
      continue;
    llvm::append_range(values, region.getArguments());
    if (region.front().mightHaveTerminator())
      llvm::append_range(flows, getFlows(&region.front().back(), symbols));
  }
  DenseSet<Value> targets;
  for (const Flow &flow : flows)
    targets.insert_range(flow.targets);
  llvm::erase_if(values, [&](Value value) {
    return !isTensor(value) || targets.contains(value);
  });
  return values;
}

} // namespace shardwright::spmd
