#include "shardwright/passes/codegen/cpu/cpu_target.h"

#include "mlir/IR/OwningOpRef.h"
#include "mlir/IR/Threading.h"
#include "shardwright/passes/codegen/bundle/grouped_product.h"
#include "shardwright/passes/codegen/cpu/cache_attention.h"
#include "shardwright/passes/codegen/cpu/convolution.h"
#include "shardwright/passes/codegen/cpu/kernel_emitter.h"
#include "shardwright/passes/codegen/cpu/linker.h"
#include "shardwright/passes/codegen/cpu/llvm_lowering.h"
#include "shardwright/passes/codegen/cpu/machine_code.h"
#include "shardwright/runtime/bundle/bundle.h"

using namespace mlir;

namespace shardwright {
namespace {

constexpr const char *kFile = "kernels.so";
/// Objects are compiled in parallel, and each has a fixed cost too.
constexpr size_t kKernelsPerObject = 12;

class CpuTarget final : public Target {
public:
  TargetTraits getTraits() const override { return {}; }

  ArrayAttr findKernel(Operation *op) const override {
    if (ArrayAttr kernel = cpu::findConvolutionKernel(op))
      return kernel;
    return CacheAttention::findKernel(op);
  }

  LogicalResult emit(ArrayRef<exec::KernelOp> kernels, ArrayRef<Pack> packs,
                     ArrayRef<exec::BuiltinOp> builtins, Location location,
                     runtime::Bundle &bundle) const override {
    runtime::Manifest &manifest = bundle.manifest;
    manifest.target = runtime::Target::Cpu;
    if (!packs.empty())
      return emitError(location, "the CPU cannot run launches as one");

    cpu::loadCodegenDialects(*location.getContext());
    std::vector<OwningOpRef<ModuleOp>> modules;
    for (auto [index, constKernel] : llvm::enumerate(kernels)) {
      exec::KernelOp kernel = constKernel;
      if (index % kKernelsPerObject == 0)
        modules.emplace_back(ModuleOp::create(location));
      exec::KernelStages stages(kernel);
      cpu::LoopPlan plan(kernel, stages);
      cpu::emitKernel(
          kernel, stages, plan,
          [&](exec::CheckOp check) { return getCheckCode(check, bundle); },
          *modules.back());
      manifest.kernels.push_back({.symbol = kernel.getName().str(),
                                  .workItems = plan.workItems,
                                  .grain = plan.grain});
    }
    for (exec::BuiltinOp builtin : builtins) {
      if (builtin.getKind() == cpu::kConvolutionKind) {
        FailureOr<runtime::Convolution> problem =
            cpu::describeConvolution(builtin);
        if (failed(problem))
          return failure();
        manifest.kernels.push_back(
            {.symbol = "convolution_" +
                       std::string(toString(problem->computes)) + "_" +
                       std::to_string(manifest.kernels.size()),
             .convolution = problem});
        continue;
      }
      if (isGroupedProduct(builtin)) {
        FailureOr<runtime::GroupedProduct> problem =
            describeGroupedProduct(builtin);
        if (failed(problem))
          return failure();
        manifest.kernels.push_back(
            {.symbol = builtin.getKind().str() + "_" +
                       std::to_string(manifest.kernels.size()),
             .groupedProduct = problem});
        continue;
      }
      if (builtin.getKind() != CacheAttention::kKind)
        return builtin.emitOpError("is of a kind that the CPU does not have");
      CacheAttention problem(builtin);
      std::string symbol =
          "sw_cache_attention_" + std::to_string(manifest.kernels.size());
      cpu::emitCacheAttention(
          problem, symbol, *modules.emplace_back(ModuleOp::create(location)));
      manifest.kernels.push_back(
          {.symbol = symbol, .workItems = problem.countItems()});
    }

    if (modules.empty())
      return success();

    cpu::Processor processor = cpu::Processor::getHost();
    std::vector<std::string> objects(modules.size());
    auto compile = [&](size_t index) -> LogicalResult {
      if (failed(cpu::lowerToLLVMDialect(*modules[index])))
        return failure();
      FailureOr<std::string> object =
          cpu::compileObject(*modules[index], processor);
      if (succeeded(object))
        objects[index] = *object;
      return object;
    };
    // No other stage has work for threads, so the context may have none.
    MLIRContext *context = location.getContext();
    bool lendsThreads =
        modules.size() > 1 && !context->isMultithreadingEnabled();
    if (lendsThreads)
      context->enableMultithreading();
    LogicalResult compiled =
        failableParallelForEachN(context, 0, modules.size(), compile);
    if (lendsThreads)
      context->disableMultithreading();
    if (failed(compiled))
      return failure();
    FailureOr<std::string> library = cpu::linkSharedObject(objects, location);
    if (failed(library))
      return failure();

    bundle.files[kFile] = *library;
    manifest.cpuFeatures = processor.features;
    manifest.modules.push_back({.binaries = {{processor.architecture, kFile}}});
    return success();
  }
};

} // namespace

std::unique_ptr<Target> createCpuTarget() {
  return std::make_unique<CpuTarget>();
}

} // namespace shardwright
