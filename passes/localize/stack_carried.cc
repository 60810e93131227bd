#include "shardwright/passes/localize/stack_carried.h"

#include "shardwright/dialects/spmd/ops.h"
#include "shardwright/passes/localize/shard_builder.h"

using namespace mlir;

namespace shardwright::nn {

static RankedTensorType withLeadingDim(RankedTensorType type, int64_t size) {
  SmallVector<int64_t> shape{size};
  llvm::append_range(shape, type.getShape());
  return type.clone(shape);
}

void stackCarriedTensors(Operation *loop, const spmd::Mesh &mesh,
                         spmd::Axis axis) {
  OpBuilder builder(loop);
  ShardBuilder b(builder, loop->getLoc());
  StringRef meshName = mesh.getSymbol().getValue();
  spmd::AxisListAttr axes = mesh.getListAttr(axis);

  auto stackOperands = [&](Operation *op) {
    builder.setInsertionPoint(op);
    for (OpOperand &operand : op->getOpOperands())
      if (auto type = dyn_cast<RankedTensorType>(operand.get().getType()))
        operand.set(b.create<spmd::AllGatherOp>(
            withLeadingDim(type, axis.size),
            b.reshape(operand.get(), withLeadingDim(type, 1).getShape()),
            meshName, axes, 0));
  };
  auto unstack = [&](Value value) {
    auto type = dyn_cast<RankedTensorType>(value.getType());
    if (!type)
      return;
    builder.setInsertionPointAfterValue(value);
    value.setType(withLeadingDim(type, axis.size));
    Value own = b.create<spmd::AllSliceOp>(withLeadingDim(type, 1), value,
                                           meshName, axes, 0);
    value.replaceAllUsesExcept(b.reshape(own, type.getShape()),
                               own.getDefiningOp());
  };

  stackOperands(loop);
  for (Region &region : loop->getRegions()) {
    llvm::for_each(region.getArguments(), unstack);
    stackOperands(region.front().getTerminator());
  }
  llvm::for_each(loop->getResults(), unstack);
}

} // namespace shardwright::nn
