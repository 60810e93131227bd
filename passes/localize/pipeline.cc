#include "shardwright/passes/custom/passes.h"
#include "shardwright/passes/localize/passes.h"
#include "shardwright/passes/stages/passes.h"

#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/Passes.h"

using namespace mlir;

namespace shardwright::nn {

void buildLocalizePipeline(OpPassManager &passes) {
  passes.addPass(createInlineCustomOpsPass());
  passes.addPass(createSplitSumsPass());
  passes.addPass(createSerializePass());
  passes.addPass(createCutStagesPass());
  passes.addPass(createLocalizePass());
  passes.addPass(createCSEPass());
  passes.addPass(createBucketCollectivesPass());
}

} // namespace shardwright::nn
