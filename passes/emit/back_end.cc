#include "shardwright/passes/emit/back_end.h"

#include "shardwright/dialects/exec/program_ops.h"
#include "shardwright/passes/custom/passes.h"
#include "shardwright/passes/emit/signature.h"
#include "shardwright/passes/emit/steps.h"
#include "shardwright/passes/fuse/passes.h"
#include "shardwright/passes/schedule/passes.h"

using namespace mlir;

namespace shardwright {

void buildBackEndPipeline(OpPassManager &passes, const TargetTraits &traits) {
  passes.addPass(nn::createSelectKernelsPass({traits.name.str()}));
  passes.addPass(createFusePass({traits.minRows, traits.minAdjacentRows}));
  passes.addPass(createGuardPass());
  if (traits.overlapsCollectives)
    passes.addNestedPass<func::FuncOp>(createOverlapPass());
  passes.addPass(createSchedulePass());
}

/// Null unless it is scheduled.
static func::FuncOp findMain(ModuleOp module) {
  auto main = module.lookupSymbol<func::FuncOp>("main");
  return main && main->hasAttrOfType<IntegerAttr>(exec::kArenaBytesAttr)
             ? main
             : nullptr;
}

int64_t getTemporaryBytes(ModuleOp scheduled) {
  func::FuncOp main = findMain(scheduled);
  return main ? main->getAttrOfType<IntegerAttr>(exec::kArenaBytesAttr).getInt()
              : 0;
}

LogicalResult buildBundle(ModuleOp scheduled, const Target &target,
                          runtime::Bundle &bundle) {
  func::FuncOp main = findMain(scheduled);
  if (!main)
    return emitError(scheduled.getLoc(),
                     "a bundle needs a scheduled function named @main");
  bundle.manifest.arenaBytes = getTemporaryBytes(scheduled);
  auto kernels = llvm::to_vector(scheduled.getOps<exec::KernelOp>());
  FailureOr<std::vector<int64_t>> resultTensors =
      emit::describeSignature(main, bundle.manifest);
  if (failed(resultTensors) ||
      failed(emit::describeSteps(main, kernels, *resultTensors, bundle)))
    return failure();
  return target.emit(kernels, main.getLoc(), bundle);
}

} // namespace shardwright
