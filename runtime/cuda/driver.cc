#include "shardwright/runtime/cuda/driver.h"

#include "shardwright/runtime/support/error.h"

namespace shardwright::runtime::cuda {

static constexpr int kOldestVersion = 13000;

static Driver table;

static std::string versionText(int version) {
  return text("CUDA {}.{}", version / 1000, version % 1000 / 10);
}

static Status load() {
  constexpr const char *kNoGpu =
      "no GPU is available (a program for the target \"cpu\" needs none)";
  Result<Library> opened =
      Library::open({"the NVIDIA driver", "libcuda.so.1",
                     "Install the NVIDIA driver, release 580 or later."});
  if (!opened.ok())
    return opened.status().within(kNoGpu);
  const Library &library = *opened;

  SW_RESOLVE_SYMBOL(cuGetErrorString)
  SW_RESOLVE_SYMBOL(cuDriverGetVersion)
  int version = 0;
  SW_TRY(SW_CUDA(cuDriverGetVersion, &version).within(kNoGpu));
  if (version < kOldestVersion)
    return library.tooOld(versionText(version), versionText(kOldestVersion));
  SW_DRIVER_FUNCTIONS(SW_RESOLVE_SYMBOL)

  CUresult result = table.cuInit(0);
  if (result == CUDA_ERROR_NO_DEVICE)
    return error("{}: the NVIDIA driver finds none. Check nvidia-smi and "
                 "CUDA_VISIBLE_DEVICES.",
                 kNoGpu);
  return check(result, "cuInit").within(kNoGpu);
}

Status loadDriver() {
  static const Status kOutcome = load();
  return kOutcome;
}

const Driver &driver() { return table; }

Status check(CUresult result, const char *function) {
  if (result == CUDA_SUCCESS)
    return {};
  const char *description = nullptr;
  if (table.cuGetErrorString(result, &description) != CUDA_SUCCESS)
    description = "unknown error";
  return error("{} failed: {} (CUDA error {})", function, description,
               static_cast<int>(result));
}

} // namespace shardwright::runtime::cuda
