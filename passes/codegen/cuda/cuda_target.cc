#include "shardwright/passes/codegen/cuda/cuda_target.h"

#include "shardwright/passes/codegen/cuda/attention_writer.h"
#include "shardwright/passes/codegen/cuda/cache_attention_writer.h"
#include "shardwright/passes/codegen/cuda/grouped_product_writer.h"
#include "shardwright/passes/codegen/cuda/kernel_writer.h"
#include "shardwright/passes/codegen/cuda/nvrtc_compiler.h"
#include "shardwright/passes/codegen/cuda/pack_writer.h"
#include "shardwright/runtime/bundle/bundle.h"
#include "llvm/Support/ThreadPool.h"

#include <fmt/format.h>

#include <set>

using namespace mlir;

namespace shardwright {
namespace {

constexpr const char *kPrelude =
#include "shardwright/passes/codegen/cuda/prelude.inc"
    ;

/// Starting NVRTC costs as much as a few kernels, and files compile in
/// parallel.
constexpr size_t kKernelsPerFile = 32;

/// The prelude's bf16 conversions and NaN-keeping maximum first appear here.
constexpr int kOldestArchitecture = 80;

/// Hopper with its own instructions. Such code runs on no other GPU.
constexpr StringLiteral kHopper = "sm_90a";

/// One file for one architecture.
struct Compilation {
  size_t module;
  std::string architecture;
  runtime::Result<cuda::CompiledSource> result = runtime::Status();
};

class CudaTarget final : public Target {
public:
  explicit CudaTarget(ArrayRef<std::string> names) : names(names) {}

  TargetTraits getTraits() const override {
    bool isForAmpere =
        !names.empty() && llvm::all_equal(names) && names.front() == "sm_80";
    // Enough for a block or more on each of about a hundred multiprocessors.
    return {.name = "cuda",
            .hardware = isForAmpere ? "a100" : "h100",
            .minRows = 128,
            .minAdjacentRows = 32768,
            // Eight for each of a hundred thousand threads.
            .bandSums = 768 << 10,
            .overlapsCollectives = true,
            .arrayAlignment = 16,
            // Thousands of rows of a large vocabulary, in 256 MB of bf16.
            .tileElements = 128 << 20,
            .productAlignment = 16,
            // About five microseconds.
            .productCallCost = 1 << 20,
            .hasGeluEpilogue = true,
            .sharesLaunches = true};
  }

  ArrayAttr findKernel(Operation *op) const override {
    if (!cuda::hasAttentionKernel(op))
      return CacheAttention::findKernel(op);
    return Builder(op).getStrArrayAttr({"", "attention"});
  }

  LogicalResult emit(ArrayRef<exec::KernelOp> kernels, ArrayRef<Pack> packs,
                     ArrayRef<exec::BuiltinOp> builtins, Location location,
                     runtime::Bundle &bundle) const override {
    std::vector<std::string> architectures;
    if (failed(listArchitectures(location, architectures)) ||
        failed(writeSources(kernels, packs, bundle)))
      return failure();
    bool isForHopper = architectures.front() == kHopper;
    for (exec::BuiltinOp builtin : builtins)
      if (failed(writeBuiltin(builtin, isForHopper, bundle)))
        return failure();

    std::vector<runtime::Module> &modules = bundle.manifest.modules;
    std::vector<Compilation> compilations;
    for (size_t module = 0; module < modules.size(); ++module)
      for (const std::string &architecture : architectures)
        compilations.push_back({module, architecture});
    // The context may have no threads, since no pass has work for them.
    llvm::DefaultThreadPool threads;
    for (Compilation &job : compilations)
      threads.async([&] {
        const std::string &file = modules[job.module].source;
        job.result = cuda::compileWithNvrtc(bundle.files.at(file), file,
                                            job.architecture);
      });
    threads.wait();

    for (const Compilation &job : compilations) {
      if (!job.result.ok())
        return emitError(location)
               << "cannot compile the kernels for " << job.architecture << ": "
               << job.result.status().message();
      addBinaries(job, !isForHopper && job.architecture == architectures.back(),
                  bundle);
    }
    return success();
  }

private:
  /// Each once, and the newest last.
  LogicalResult listArchitectures(Location location,
                                  std::vector<std::string> &sorted) const {
    if (llvm::is_contained(names, kHopper)) {
      if (!llvm::all_equal(names))
        return emitError(location)
               << kHopper << " has kernels that no other architecture can "
               << "share; name it alone, or name sm_90 among the others";
      sorted = {names.front()};
      return success();
    }
    std::set<int> numbers;
    for (StringRef name : names) {
      StringRef digits = name;
      int number = 0;
      if (!digits.consume_front("sm_") || digits.getAsInteger(10, number) ||
          number < kOldestArchitecture)
        return emitError(location)
               << "'" << name << "' is not an architecture that the CUDA back "
               << "end supports; name sm_80 or a later one, such as sm_90";
      numbers.insert(number);
    }
    if (numbers.empty())
      numbers = {80, 90, 100};
    for (int number : numbers)
      sorted.push_back(fmt::format("sm_{}", number));
    return success();
  }

  static LogicalResult writeSources(ArrayRef<exec::KernelOp> kernels,
                                    ArrayRef<Pack> packs,
                                    runtime::Bundle &bundle) {
    runtime::Manifest &manifest = bundle.manifest;
    manifest.target = runtime::Target::Cuda;
    for (size_t index : llvm::seq(kernels.size() + packs.size())) {
      size_t module = index / kKernelsPerFile;
      std::string file = fmt::format("kernels/{}.cu", module);
      if (module == manifest.modules.size()) {
        manifest.modules.push_back({file});
        bundle.files[file] = kPrelude;
      }
      FailureOr<runtime::Kernel> launch =
          index < kernels.size()
              ? cuda::writeKernel(kernels[index], bundle, bundle.files[file])
              : cuda::writePack(packs[index - kernels.size()], index, bundle,
                                bundle.files[file]);
      if (failed(launch))
        return failure();
      launch->module = static_cast<int64_t>(module);
      manifest.kernels.push_back(*launch);
    }
    return success();
  }

  /// Each has a file of its own, since it takes as long to compile as one.
  static LogicalResult writeBuiltin(exec::BuiltinOp op, bool isForHopper,
                                    runtime::Bundle &bundle) {
    runtime::Manifest &manifest = bundle.manifest;
    std::string file = fmt::format("kernels/{}.cu", manifest.modules.size());
    std::string symbol =
        fmt::format("sw_{}_{}", op.getKind().str(), manifest.kernels.size());
    std::ranges::replace(symbol, '.', '_');
    std::string &source = bundle.files[file] = kPrelude;
    FailureOr<runtime::Kernel> launch =
        isGroupedProduct(op) ? cuda::writeGroupedProduct(op, symbol, source)
        : op.getKind() == CacheAttention::kKind
            ? cuda::writeCacheAttention(CacheAttention(op), symbol, source)
            : cuda::writeAttention(op, symbol, isForHopper, source);
    if (failed(launch))
      return failure();
    launch->module = std::ssize(manifest.modules);
    manifest.kernels.push_back(*launch);
    manifest.modules.push_back({file});
    return success();
  }

  static void addBinaries(const Compilation &job, bool withPtx,
                          runtime::Bundle &bundle) {
    auto addFile = [&](const char *prefix, const char *extension,
                       const std::string &contents) {
      std::string target =
          prefix + job.architecture.substr(job.architecture.find('_'));
      std::string file =
          fmt::format("kernels/{}.{}.{}", job.module, target, extension);
      bundle.files[file] = contents;
      return runtime::Binary{target, file};
    };
    auto &binaries = bundle.manifest.modules[job.module].binaries;
    addFile("sm", "txt", job.result->resources);
    binaries.push_back(addFile("sm", "cubin", job.result->cubin));
    if (withPtx)
      binaries.push_back(addFile("compute", "ptx", job.result->ptx));
  }

  std::vector<std::string> names;
};

} // namespace

std::unique_ptr<Target> createCudaTarget(ArrayRef<std::string> architectures) {
  return std::make_unique<CudaTarget>(architectures);
}

} // namespace shardwright
