#include "shardwright/dialects/nn/custom_ops.h"
#include "shardwright/dialects/nn/expansions/expansions.h"
#include "shardwright/dialects/nn/loss_ops.h"
#include "shardwright/dialects/spmd/signature.h"
#include "shardwright/passes/common/rewrites.h"
#include "shardwright/passes/graph/prepare/passes.h"
#include "shardwright/passes/graph/prepare/steps.h"

using namespace mlir;

namespace shardwright {
using namespace nn;

#define GEN_PASS_DEF_PREPAREPASS
#include "shardwright/passes/graph/prepare/passes.h.inc"

template <typename OpT>
static void splitMean(OpT op, Value weights) {
  if (op.getReduction() != LossReduction::Mean)
    return;
  OpBuilder builder(op);
  GraphBuilder g(builder, op.getLoc());
  Value count =
      buildLabelCount(g, op.getLabels(), weights, op.getIgnoreIndex());

  Value loss = op.getLoss();
  Type elementType = getElementType(loss);
  op.setReduction(LossReduction::Sum);
  // The sum may be too large for the mean's type.
  loss.setType(count.getType());
  builder.setInsertionPointAfter(op);
  auto mean = g.create<DivOp>(loss, count);
  loss.replaceAllUsesExcept(g.cast(mean, elementType), mean);
}

/// A function that draws gets a stream for each call by being inlined.
static bool callsRandomFunction(ModuleOp module) {
  bool calls = module.walk([](func::CallOp) { return WalkResult::interrupt(); })
                   .wasInterrupted();
  return calls && needsKeys(module);
}

namespace {

struct PreparePass : impl::PreparePassBase<PreparePass> {
  using PreparePassBase::PreparePassBase;

  void runOnModule() override {
    ModuleOp module = getOperation();
    if (callsRandomFunction(module) && failed(inlineCalls(module)))
      return signalPassFailure();
    for (auto function : module.getOps<func::FuncOp>())
      if (failed(prepare(function)))
        return signalPassFailure();
  }

  LogicalResult prepare(func::FuncOp function) {
    function.walk(
        [](Operation *op) { op->removeDiscardableAttr(kKeepsTypeAttr); });
    if (forwardOnly)
      function.walk([](WithGradientOp op) { (void)expandOnce(op); });
    insertRangeChecks(function);
    function.walk([](CrossEntropyOp op) { splitMean(op, op.getWeights()); });
    function.walk([](LinearCrossEntropyOp op) { splitMean(op, Value()); });
    return assignKeys(function, seed);
  }
};

} // namespace
} // namespace shardwright
