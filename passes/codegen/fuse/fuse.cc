#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "shardwright/dialects/spmd/ops.h"
#include "shardwright/passes/codegen/fuse/kernel_cleanup.h"
#include "shardwright/passes/codegen/fuse/lowering.h"
#include "shardwright/passes/codegen/fuse/passes.h"

using namespace mlir;

namespace shardwright {

#define GEN_PASS_DEF_FUSEPASS
#include "shardwright/passes/codegen/fuse/passes.h.inc"

static LogicalResult verifySignature(func::FuncOp function) {
  if (!function.getBody().hasOneBlock())
    return function.emitOpError("needs a body of one block");
  for (Type type : llvm::concat<const Type>(function.getArgumentTypes(),
                                            function.getResultTypes())) {
    auto tensor = dyn_cast<RankedTensorType>(type);
    if (!tensor || !tensor.hasStaticShape() ||
        !tensor.getElementType().isIntOrFloat())
      return function.emitOpError("must take and return tensors of static "
                                  "shape, not ")
             << type;
  }
  return success();
}

namespace {

struct FusePass : impl::FusePassBase<FusePass> {
  using Base::Base;

  void runOnModule() override {
    FusePassOptions options{.minRows = minRows,
                            .minAdjacentRows = minAdjacentRows,
                            .bandRows = bandRows,
                            .bandSums = bandSums,
                            .arrayAlignment = arrayAlignment,
                            .callCost = callCost,
                            .geluEpilogue = geluEpilogue,
                            .tf32 = tf32,
                            .scalarsApart = scalarsApart};
    // Barriers only keep CSE from merging ops, and no CSE follows.
    getOperation().walk([](spmd::BarrierOp barrier) {
      barrier.replaceAllUsesWith(barrier.getInput());
      barrier.erase();
    });
    SymbolTable symbols(getOperation());
    for (auto function : getOperation().getOps<func::FuncOp>()) {
      fuse::DraftKernels drafts;
      if (failed(verifySignature(function)) ||
          failed(fuse::Lowering(function, options, drafts).run()))
        return signalPassFailure();
      fuse::finishKernels(function, drafts, symbols, arrayAlignment);
    }
  }
};

} // namespace
} // namespace shardwright
