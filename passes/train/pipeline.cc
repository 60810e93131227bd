#include "mlir/Pass/PassManager.h"
#include "shardwright/passes/prepare/passes.h"
#include "shardwright/passes/train/options.h"

namespace shardwright {

void buildStepPipeline(mlir::OpPassManager &pm, const StepOptions &options) {
  pm.addPass(createPreparePass({options.seed}));
}

} // namespace shardwright
