#include "shardwright/passes/device/localize/update_gathers.h"

#include "shardwright/dialects/nn/layout_ops.h"
#include "shardwright/dialects/spmd/ops.h"
#include "shardwright/passes/sharding/layouts/data_flow.h"

using namespace mlir;

namespace shardwright::nn {

/// Its `collective` is null unless `next` is gathered, and only returned.
static UpdateGather traceBack(Value next) {
  UpdateGather gather;
  SmallVector<Operation *> path;
  size_t restSize = 0;
  for (Operation *op = next.getDefiningOp();
       isa_and_present<spmd::AllGatherOp, ReshapeOp, SliceOp, TransposeOp>(
           op) &&
       op->hasOneUse();
       op = op->getOperand(0).getDefiningOp()) {
    path.push_back(op);
    if (isa<spmd::AllGatherOp>(op)) {
      gather.collective = op;
      restSize = path.size();
    }
  }
  gather.before.assign(path.rbegin(), path.rend() - restSize);
  gather.rest.assign(path.rend() - restSize, path.rend());
  return gather;
}

std::vector<UpdateGather> findUpdateGathers(FunctionOpInterface function) {
  if (!function.getFunctionBody().hasOneBlock())
    return {};
  Block &body = function.front();
  std::vector<UpdateGather> gathers;
  DenseSet<Operation *> moving;
  // By the op that computes the share.
  DenseMap<Operation *, SmallVector<size_t, 1>> following;
  for (OpOperand &next : body.back().getOpOperands()) {
    if (!spmd::getUpdatedParameter(function, next.getOperandNumber()))
      continue;
    UpdateGather gather = traceBack(next.get());
    if (!gather.collective)
      continue;
    Operation *first =
        gather.before.empty() ? gather.collective : gather.before.front();
    Operation *update = first->getOperand(0).getDefiningOp();
    if (!update)
      continue;
    moving.insert_range(gather.before);
    moving.insert_range(gather.rest);
    following[update].push_back(gathers.size());
    gathers.push_back(std::move(gather));
  }

  std::vector<UpdateGather> placed;
  Operation *nextOp = nullptr, *nextCollective = nullptr;
  for (Operation &op : llvm::reverse(body)) {
    for (size_t index : following.lookup(&op)) {
      placed.push_back(std::move(gathers[index]));
      placed.back().place = nextCollective ? nextCollective : nextOp;
    }
    if (moving.contains(&op))
      continue;
    nextOp = &op;
    if (spmd::isCollective(&op))
      nextCollective = &op;
  }
  std::ranges::reverse(placed);
  return placed;
}

} // namespace shardwright::nn
