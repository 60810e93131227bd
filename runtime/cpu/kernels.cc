#include "shardwright/runtime/cpu/kernels.h"

#include "shardwright/runtime/cpu/convolution.h"
#include "shardwright/runtime/cpu/cpu_features.h"
#include "shardwright/runtime/cpu/grouped_product.h"
#include "shardwright/runtime/cpu/host_memory.h"
#include "shardwright/runtime/cpu/parallel.h"
#include "shardwright/runtime/support/error.h"
#include "shardwright/runtime/support/shared_object.h"

#include <algorithm>

namespace shardwright::runtime {
namespace {

class CpuKernels final : public KernelSet {
public:
  CpuKernels(size_t modules, int64_t threads)
      : libraries(modules), threads(threads) {}

  Status load(const Bundle &bundle) {
    const Manifest &manifest = bundle.manifest;
    for (size_t i = 0; i < libraries.size(); ++i) {
      const std::vector<Binary> &binaries = manifest.modules[i].binaries;
      auto binary = std::ranges::find(binaries, hostArchitecture(),
                                      &Binary::architecture);
      if (binary == binaries.end())
        return error("the bundle has no kernels for {}", hostArchitecture());
      SW_TRY(libraries[i]
                 .load(bundle.files.at(binary->file))
                 .within(text("cannot load '{}'", binary->file)));
    }
    for (const Kernel &kernel : manifest.kernels) {
      if (kernel.convolution) {
        SW_TRY_ASSIGN(auto plan, planConvolution(*kernel.convolution, threads));
        SW_TRY(scratch.reserve(plan->scratchBytes()));
        entries.push_back({.convolution = std::move(plan)});
        continue;
      }
      if (kernel.groupedProduct) {
        entries.emplace_back().grouped = std::make_unique<GroupedProductPlan>(
            *kernel.groupedProduct, threads);
        continue;
      }
      auto function = libraries[kernel.module].find<CpuKernel>(kernel.symbol);
      if (!function)
        return error("the bundle lacks the kernel '{}'", kernel.symbol);
      entries.push_back({function, kernel.workItems, kernel.grain});
    }
    return {};
  }

  Status launch(int64_t kernel, std::span<void *const> buffers,
                std::span<const int64_t> scalars) override {
    const Entry &entry = entries[kernel];
    if (entry.convolution)
      return entry.convolution->run(buffers, scratch.data());
    if (entry.grouped)
      return entry.grouped->run(buffers, scratch);
    auto body = [&](int64_t begin, int64_t end, int64_t) {
      entry.function(buffers.data(), scalars.data(), begin, end);
    };
    parallelFor(threads, entry.workItems, entry.grain, std::ref(body));
    return {};
  }

private:
  struct Entry {
    CpuKernel function = nullptr;
    int64_t workItems = 0, grain = 1;
    std::unique_ptr<ConvolutionPlan> convolution;
    std::unique_ptr<GroupedProductPlan> grouped;
  };

  std::vector<SharedObject> libraries;
  std::vector<Entry> entries;
  int64_t threads;
  /// Shared by the runtime's own kernels, which run one at a time.
  HostScratch scratch;
};

} // namespace

Result<std::unique_ptr<KernelSet>> loadCpuKernels(const Bundle &bundle,
                                                  int64_t threads) {
  SW_TRY(checkCpuFeatures(bundle.manifest.cpuFeatures));
  auto kernels =
      std::make_unique<CpuKernels>(bundle.manifest.modules.size(), threads);
  SW_TRY(kernels->load(bundle));
  return kernels;
}

} // namespace shardwright::runtime
