#include "shardwright/passes/sharding/reshard/explain_updates.h"

#include "shardwright/dialects/spmd/signature.h"
#include "shardwright/passes/common/annotations.h"
#include "shardwright/passes/sharding/layouts/data_flow.h"
#include "shardwright/passes/sharding/search/strategy.h"

using namespace mlir;

namespace shardwright::spmd {

static void setCause(ReshardOp reshard, const Twine &cause) {
  reshard->setDiscardableAttr(kCauseAttr,
                              StringAttr::get(reshard.getContext(), cause));
}

void explainUpdates(FunctionOpInterface function, LayoutTable &layouts) {
  Axes axes = getNamedAxes(layouts.getMesh(), function, kShardOptimizerAttr);
  if (axes.empty())
    return;
  DenseSet<Operation *> seen;
  for (OpOperand &next : function.front().back().getOpOperands()) {
    Value parameter = getUpdatedParameter(function, next.getOperandNumber());
    auto gather = next.get().getDefiningOp<ReshardOp>();
    if (!parameter || !gather)
      continue;
    auto isShare = [&](Value value) {
      return isTensor(value) && llvm::any_of(axes, [&](Axis axis) {
               return layouts.read(value)->splitsOver(axis) &&
                      !layouts.read(parameter)->splitsOver(axis);
             });
    };
    if (!isShare(gather.getInput()) ||
        !cast<ShapedType>(parameter.getType()).hasStaticShape())
      continue;
    std::string name = describe(parameter);
    gather->setLoc(gather.getInput().getLoc());
    setCause(gather, "with shard_optimizer, each device has updated only its "
                     "share of " +
                         name);

    // Back through the update, as far as the reshards of its operands.
    for (SmallVector<Value> pending{gather.getInput()}; !pending.empty();) {
      Value value = pending.pop_back_val();
      Operation *op = value.getDefiningOp();
      if (!op || !isShare(value) ||
          !cast<ShapedType>(value.getType()).hasStaticShape() ||
          cast<ShapedType>(value.getType()).getNumElements() !=
              cast<ShapedType>(parameter.getType()).getNumElements() ||
          !seen.insert(op).second)
        continue;
      auto reshard = dyn_cast<ReshardOp>(op);
      if (!reshard)
        llvm::append_range(pending, op->getOperands());
      else if (!layouts.read(reshard.getInput())->partial.empty())
        setCause(reshard, "the gradient of " + name +
                              " is a partial sum, and with shard_optimizer "
                              "each device needs only its share");
    }
  }
}

} // namespace shardwright::spmd
