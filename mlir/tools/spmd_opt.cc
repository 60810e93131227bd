#include "shardwright/mlir/registration.h"
#include "shardwright/mlir/tools/extensions.h"
#include "shardwright/mlir/tools/version.h"
#include "shardwright/passes/rules/passes.h"
#include "shardwright/rules/rule_file.h"

#include "mlir/Pass/PassManager.h"
#include "mlir/Support/FileUtilities.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/ToolOutputFile.h"
#include "llvm/Support/WithColor.h"

using namespace mlir;
using namespace shardwright;

namespace {

/// Runs a pipeline with the rules of some files, which stay out of its output.
class WithRules : public PassWrapper<WithRules, OperationPass<>> {
public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(WithRules)

  WithRules(ArrayRef<std::string> files, OpPassManager pipeline)
      : pipeline(std::move(pipeline)) {
    loading.addPass(spmd::createLoadRulesPass({llvm::to_vector(files)}));
  }

  void getDependentDialects(DialectRegistry &registry) const override {
    pipeline.getDependentDialects(registry);
  }

  void runOnOperation() override {
    Operation *module = getOperation();
    Attribute own = module->getDiscardableAttr(spmd::kRulesAttr);
    if (failed(runPipeline(loading, module)) ||
        failed(runPipeline(pipeline, module)))
      return signalPassFailure();
    if (own)
      module->setDiscardableAttr(spmd::kRulesAttr, own);
    else
      module->removeDiscardableAttr(spmd::kRulesAttr);
  }

private:
  OpPassManager loading;
  OpPassManager pipeline;
};

LogicalResult runWithRules(ArrayRef<std::string> files, StringRef inputPath,
                           StringRef outputPath, DialectRegistry &registry) {
  const MlirOptMainConfig given = MlirOptMainConfig::createFromCLOptions();
  MlirOptMainConfig config = given;
  config.allowUnregisteredDialects(true).setPassPipelineSetupFn(
      [&](PassManager &passes) {
        if (failed(given.setupPassPipeline(passes)))
          return failure();
        auto wrapper = std::make_unique<WithRules>(files, passes);
        passes.clear();
        passes.addPass(std::move(wrapper));
        return success();
      });

  std::string error;
  auto input = openInputFile(inputPath, &error);
  auto output = input ? openOutputFile(outputPath, &error) : nullptr;
  if (!output) {
    llvm::WithColor::error() << error << '\n';
    return failure();
  }
  if (failed(MlirOptMain(output->os(), std::move(input), registry, config)))
    return failure();
  output->keep();
  return success();
}

} // namespace

int main(int argc, char **argv) {
  DialectRegistry registry;
  registerDialects(registry);
  registerPasses();
  setVersionPrinter("spmd-opt");
  ExtensionOptions extensions(llvm::cl::getGeneralCategory());
  auto [input, output] = registerAndParseCLIOptions(
      argc, argv, "Runs Shardwright's passes on an MLIR file\n", registry);
  if (failed(extensions.loadPlugins(registry)))
    return EXIT_FAILURE;
  if (extensions.ruleFiles.empty())
    return asMainReturnCode(MlirOptMain(argc, argv, input, output, registry));
  llvm::InitLLVM init(argc, argv);
  return asMainReturnCode(
      runWithRules(extensions.ruleFiles, input, output, registry));
}
