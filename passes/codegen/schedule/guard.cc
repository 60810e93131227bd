#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "shardwright/dialects/exec/kernel_ops.h"
#include "shardwright/dialects/exec/program_ops.h"
#include "shardwright/dialects/spmd/signature.h"
#include "shardwright/passes/codegen/schedule/passes.h"

using namespace mlir;

namespace shardwright {

#define GEN_PASS_DEF_GUARDPASS
#include "shardwright/passes/codegen/schedule/passes.h.inc"

/// Caches do not count: a guard would keep them from being written in place
/// before the last check.
static bool updatesArguments(func::FuncOp function) {
  return llvm::any_of(llvm::seq(function.getNumResults()), [&](unsigned index) {
    auto updated =
        function.getResultAttrOfType<IntegerAttr>(index, spmd::kUpdatesAttr);
    return updated && !function.getArgAttr(updated.getInt(), spmd::kCacheAttr);
  });
}

namespace {

struct GuardPass : impl::GuardPassBase<GuardPass> {
  void runOnModule() override {
    DenseSet<StringRef> checking;
    for (auto kernel : getOperation().getOps<exec::KernelOp>())
      if (!kernel.getOps<exec::CheckOp>().empty())
        checking.insert(kernel.getName());

    for (auto function : getOperation().getOps<func::FuncOp>()) {
      // Stages get their guards when they are cut, all at one place.
      if (function->hasAttr(exec::kStageAttr))
        continue;
      Operation *last = nullptr;
      function.walk([&](exec::LaunchOp launch) {
        if (checking.contains(launch.getKernel()))
          last = function.getBody().findAncestorOpInRegion(*launch);
      });
      if (last && updatesArguments(function) &&
          !isa<exec::GuardOp>(last->getNextNode()))
        OpBuilder(last->getNextNode()).create<exec::GuardOp>(last->getLoc());
    }
  }
};

} // namespace
} // namespace shardwright
