#include "shardwright/mlir/stages.h"

#include "shardwright/mlir/registration.h"
#include "shardwright/passes/annotate/passes.h"
#include "shardwright/passes/annotate/step.h"
#include "shardwright/passes/emit/back_end.h"
#include "shardwright/passes/emit/cpu/cpu_target.h"
#include "shardwright/passes/emit/cuda/cuda_target.h"
#include "shardwright/passes/simplify/passes.h"
#include "shardwright/passes/to_core/passes.h"

#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Pass/PassManager.h"
#include "llvm/Support/SourceMgr.h"

using namespace mlir;

namespace shardwright {
namespace {

/// Verifying after each pass would take as long as the passes themselves.
LogicalResult runUnverified(ModuleOp module,
                            function_ref<void(PassManager &)> build) {
  PassManager passes(module->getName(), PassManager::Nesting::Implicit);
  passes.enableVerifier(false);
  build(passes);
  return passes.run(module);
}

LogicalResult run(ModuleOp module, function_ref<void(PassManager &)> build) {
  if (failed(runUnverified(module, build)))
    return failure();
  return verify(module);
}

} // namespace

std::unique_ptr<MLIRContext> createContext() {
  DialectRegistry registry;
  registerDialects(registry);
  // A program is one function, so threads would only add locks.
  auto context =
      std::make_unique<MLIRContext>(registry, MLIRContext::Threading::DISABLED);
  context->printOpOnDiagnostic(false);
  context->loadAllAvailableDialects();
  return context;
}

OwningOpRef<ModuleOp> parseModel(StringRef contents, StringRef fileName,
                                 MLIRContext *context) {
  contents.consume_front("\xEF\xBB\xBF");
  llvm::SourceMgr sources;
  sources.AddNewSourceBuffer(
      llvm::MemoryBuffer::getMemBufferCopy(contents, fileName), SMLoc());
  return parseSourceFile<ModuleOp>(sources, context);
}

LogicalResult buildStep(ModuleOp module, const Plan &plan) {
  FailureOr<StepOptions> options = resolveStep(module, plan);
  if (failed(options))
    return failure();
  return run(module, [&](PassManager &passes) {
    passes.addPass(createSimplifyPass());
    buildStepPipeline(passes, *options);
  });
}

LogicalResult shard(ModuleOp module, const Plan &plan,
                    function_ref<void(ModuleOp)> inspect) {
  if (plan.mesh && !plan.mesh->empty())
    return emitError(plan.mesh->front().name.location) << "only one device is supported";
  return annotate(module, plan);
}

LogicalResult lowerToCore(ModuleOp module) {
  if (failed(verify(module)))
    return failure();
  return run(module, [](PassManager &passes) {
    passes.addPass(createToCorePass());
  });
}

LogicalResult schedule(ModuleOp module, const Target &target) {
  return run(module, [&](PassManager &passes) {
    buildBackEndPipeline(passes, target.getTraits());
  });
}

std::unique_ptr<Target> createTarget(StringRef name, StringRef architectures,
                                     MLIRContext *context) {
  if (name == "cuda") {
    SmallVector<StringRef> parts;
    architectures.split(parts, ',', /*MaxSplit=*/-1, /*KeepEmpty=*/false);
    return createCudaTarget(llvm::map_to_vector(
        parts, [](StringRef part) { return part.trim().str(); }));
  }
  Location nowhere = UnknownLoc::get(context);
  if (name != "cpu")
    emitError(nowhere) << "unknown target '" << name
                       << "'; the targets are 'cpu' and 'cuda'";
  else if (!architectures.empty())
    emitError(nowhere) << "only the target 'cuda' takes architectures";
  else
    return createCpuTarget();
  return nullptr;
}

} // namespace shardwright
