#include "shardwright/mlir/flow.h"

#include "shardwright/dialects/spmd/signature.h"
#include "shardwright/mlir/registration.h"
#include "shardwright/passes/annotate/passes.h"
#include "shardwright/passes/annotate/step.h"
#include "shardwright/passes/annotate/tensors.h"
#include "shardwright/passes/custom/passes.h"
#include "shardwright/passes/emit/back_end.h"
#include "shardwright/passes/emit/cpu/cpu_target.h"
#include "shardwright/passes/emit/cuda/cuda_target.h"
#include "shardwright/passes/localize/passes.h"
#include "shardwright/passes/partition/passes.h"
#include "shardwright/passes/pipeline.h"
#include "shardwright/passes/simplify/passes.h"
#include "shardwright/passes/stages/passes.h"
#include "shardwright/passes/to_core/passes.h"

#include "mlir/IR/Verifier.h"
#include "mlir/Pass/PassManager.h"
#include "llvm/ADT/StringSet.h"

using namespace mlir;

namespace shardwright {
namespace {

class BeforeLocalShapes : public PassInstrumentation {
public:
  explicit BeforeLocalShapes(function_ref<void(ModuleOp)> inspect)
      : inspect(inspect) {}

  void runBeforePass(Pass *pass, Operation *module) override {
    if (pass->getTypeID() == localShapes)
      inspect(cast<ModuleOp>(module));
  }

private:
  function_ref<void(ModuleOp)> inspect;
  TypeID localShapes = spmd::createLocalShapesPass()->getTypeID();
};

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

/// Files and plans know tensors by name. A result may be named as an argument.
LogicalResult verifyUniqueNames(func::FuncOp main) {
  llvm::StringSet<> arguments, results;
  for (const NamedTensor &tensor : getTensors(main))
    for (const std::string &name : tensor.names)
      if (!tensor.attributes.contains(spmd::kUpdatesAttr) &&
          !(tensor.isResult() ? results : arguments).insert(name).second)
        return emitError(tensor.isResult()
                             ? main.getLoc()
                             : main.getArgument(tensor.index).getLoc())
               << "two tensors are named '" << name << "'";
  return success();
}

} // namespace

std::unique_ptr<MLIRContext> createContext(const DialectRegistry *plugins) {
  DialectRegistry registry;
  registerDialects(registry);
  // A program is one function, so threads would only add locks.
  auto context =
      std::make_unique<MLIRContext>(registry, MLIRContext::Threading::DISABLED);
  context->printOpOnDiagnostic(false);
  // A rule file can define an op of any name.
  context->allowUnregisteredDialects();
  context->loadAllAvailableDialects();
  // Afterwards, so that a plugin's rule replaces a built-in one.
  if (plugins) {
    context->appendDialectRegistry(*plugins);
    context->loadAllAvailableDialects();
  }
  return context;
}

LogicalResult buildStep(ModuleOp module, const Plan &plan) {
  FailureOr<StepOptions> options = resolveStep(module, plan);
  if (failed(options) || failed(spmd::attachRules(module, plan.rules)))
    return failure();
  LogicalResult built = run(module, [&](PassManager &passes) {
    passes.addPass(nn::createBindCustomOpsPass());
    passes.addPass(createSimplifyPass());
    passes.addPass(createAssignStagesPass(plan));
    buildStepPipeline(passes, *options);
  });
  return failed(built) ? built : verifyUniqueNames(findMain(module));
}

LogicalResult shard(ModuleOp module, const Plan &plan,
                    function_ref<void(ModuleOp)> inspect) {
  if (failed(annotate(module, plan)))
    return failure();
  return runUnverified(module, [&](PassManager &passes) {
    spmd::buildShardingPipeline(passes, {.strict = plan.strict});
    if (inspect)
      passes.addInstrumentation(std::make_unique<BeforeLocalShapes>(inspect));
  });
}

LogicalResult lowerToCore(ModuleOp module) {
  if (failed(verify(module)))
    return failure();
  return run(module, [](PassManager &passes) {
    nn::buildLocalizePipeline(passes);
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
