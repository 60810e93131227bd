#include "shardwright/runtime/cuda/kernel_set.h"

#include "shardwright/runtime/support/error.h"

#include <charconv>

namespace shardwright::runtime::cuda {
namespace {

/// The 90 of "sm_90" for the prefix "sm_"; 0 if `architecture` has another
/// form.
int versionAfter(std::string_view prefix, std::string_view architecture) {
  if (!architecture.starts_with(prefix))
    return 0;
  int version = 0;
  const char *end = architecture.data() + architecture.size();
  auto parsed =
      std::from_chars(architecture.data() + prefix.size(), end, version);
  return parsed.ptr == end ? version : 0;
}

/// Higher is better; 0 if the binary does not run on the GPU.
int suitability(const Binary &binary, int capability) {
  constexpr int kNeedsNoCompilation = 10000;
  // Code with an architecture's own instructions runs on no other.
  if (binary.architecture == text("sm_{}a", capability))
    return kNeedsNoCompilation + capability;
  int cubin = versionAfter("sm_", binary.architecture);
  if (cubin / 10 == capability / 10 && cubin <= capability)
    return kNeedsNoCompilation + cubin;
  int ptx = versionAfter("compute_", binary.architecture);
  return ptx <= capability ? ptx : 0;
}

Result<const Binary *> chooseBinary(const Module &module, int capability) {
  const Binary *best = nullptr;
  std::string offered;
  for (const Binary &binary : module.binaries) {
    offered += (offered.empty() ? "" : ", ") + binary.architecture;
    if (suitability(binary, capability) >
        (best ? suitability(*best, capability) : 0))
      best = &binary;
  }
  if (best)
    return best;
  return error("this GPU is sm_{}, but the bundle was compiled for {}; compile "
               "it again for this architecture (sm_80 is the oldest supported)",
               capability, offered);
}

class CudaKernelSet final : public KernelSet {
public:
  explicit CudaKernelSet(const Gpu &gpu) : gpu(gpu) {}

  Status load(const Bundle &bundle) {
    for (const Module &module : bundle.manifest.modules) {
      SW_TRY_ASSIGN(const Binary *binary,
                    chooseBinary(module, gpu.capability()));
      CUmodule loaded = nullptr;
      SW_TRY(SW_CUDA(cuModuleLoadData, &loaded,
                     bundle.files.at(binary->file).c_str())
                 .within(binary->file));
      modules.push_back(gpu.own(loaded, [](CUmodule dying) {
        return SW_CUDA(cuModuleUnload, dying);
      }));
    }
    kernels = bundle.manifest.kernels;
    for (const Kernel &kernel : kernels) {
      SW_TRY(SW_CUDA(cuModuleGetFunction, &functions.emplace_back(),
                     modules[kernel.module].get(), kernel.symbol.c_str())
                 .within(kernel.symbol));
      // Without this, a launch gets at most 48 KiB.
      if (kernel.sharedBytes > 0)
        SW_TRY(SW_CUDA(cuFuncSetAttribute, functions.back(),
                       CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                       static_cast<int>(kernel.sharedBytes))
                   .within(kernel.symbol));
    }
    return {};
  }

  Status launch(int64_t index, std::span<void *const> buffers,
                std::span<const int64_t> scalars) override {
    parameters.clear();
    for (void *const &buffer : buffers)
      parameters.push_back(static_cast<void *>(const_cast<void **>(&buffer)));
    for (const int64_t &scalar : scalars)
      parameters.push_back(const_cast<int64_t *>(&scalar));
    const Kernel &kernel = kernels[index];
    return gpu.bind([&] {
      return SW_CUDA(cuLaunchKernel, functions[index], kernel.grid[0],
                     kernel.grid[1], kernel.grid[2], kernel.block[0],
                     kernel.block[1], kernel.block[2], kernel.sharedBytes,
                     gpu.stream(Stream::Compute), parameters.data(), nullptr)
          .within(kernel.symbol);
    });
  }

private:
  const Gpu &gpu;
  std::vector<Owned<CUmodule>> modules;
  std::vector<Kernel> kernels;
  std::vector<CUfunction> functions;
  std::vector<void *> parameters;
};

} // namespace

Result<std::unique_ptr<KernelSet>> loadKernelSet(const Gpu &gpu,
                                                 const Bundle &bundle) {
  if (bundle.manifest.target != Target::Cuda)
    return error("{} cannot run a bundle for the CPU", gpu.name());
  auto kernels = std::make_unique<CudaKernelSet>(gpu);
  SW_TRY(gpu.bind([&] { return kernels->load(bundle); }));
  return kernels;
}

} // namespace shardwright::runtime::cuda
