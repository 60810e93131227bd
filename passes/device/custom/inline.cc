#include "shardwright/dialects/spmd/signature.h"
#include "shardwright/passes/common/annotations.h"
#include "shardwright/passes/device/custom/localize_body.h"
#include "shardwright/passes/device/custom/passes.h"
#include "shardwright/passes/device/custom/windowed_op.h"
#include "shardwright/passes/device/shards/kernel_call.h"
#include "shardwright/passes/import/custom/body.h"

using namespace mlir;

namespace shardwright::nn {

#define GEN_PASS_DEF_INLINECUSTOMOPSPASS
#include "shardwright/passes/device/custom/passes.h.inc"

namespace {

struct InlineCustomOpsPass
    : impl::InlineCustomOpsPassBase<InlineCustomOpsPass> {
  void runOnModule() override {
    SmallVector<CustomOp> ops;
    getOperation().walk([&](CustomOp op) { ops.push_back(op); });
    if (ops.empty())
      return;
    FailureOr<spmd::MeshOp> mesh = spmd::getModuleMesh(getOperation());
    if (failed(mesh))
      return signalPassFailure();
    spmd::LayoutTable layouts(*mesh);
    spmd::RuleCache rules(getOperation());
    for (CustomOp op : ops) {
      FailureOr<WindowedOp> windowed = WindowedOp::read(op, layouts);
      if (failed(windowed) || failed(localize(op, *windowed, layouts, rules)))
        return signalPassFailure();
      OpBuilder builder(op);
      SmallVector<Value> results = op.cloneBody(builder);
      if (op.getOpKernels())
        windowed->prepareKernel(builder);
      op.replaceAllUsesWith(
          op.getOpKernels() ? buildKernelCall(builder, op, op.getOpNameAttr(),
                                              op.getOpKernelsAttr(),
                                              getOwnAttributes(op), results)
                            : ValueRange(results));
      op.erase();
    }
  }

  static LogicalResult localize(CustomOp op, WindowedOp &windowed,
                                spmd::LayoutTable &layouts,
                                spmd::RuleCache &rules) {
    if (op.getReference().empty())
      return success();
    if (op->hasAttr(spmd::kPositionAttr))
      return localizeBody(op, windowed.cutBody(rules), windowed.splitsScan(),
                          layouts, rules);
    // --nn-bind-custom-ops makes the rule `positional`, so the partitioner
    // gives a `spmd.position` to every bound op that it splits.
    if (!hasOwnTypes(op))
      return op.emitOpError("is split, but does not know how; run "
                            "--nn-bind-custom-ops before the sharding passes");
    return success();
  }
};

} // namespace
} // namespace shardwright::nn
