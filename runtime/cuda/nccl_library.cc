#include "shardwright/runtime/cuda/nccl_library.h"

#include "shardwright/runtime/support/error.h"

namespace shardwright::runtime::cuda {

/// The first series that was built for CUDA 13.
static constexpr int kOldestVersion = NCCL_VERSION(2, 27, 0);

static Nccl table;

static std::string versionText(int version) {
  return text("{}.{}", version / 10000, version / 100 % 100);
}

static Status load() {
  SW_TRY_ASSIGN(Library library,
                Library::open({"NCCL", "libnccl.so.2",
                               "Install NCCL 2.27 or later for CUDA 13; only "
                               "a mesh of several GPUs needs it."}));
  SW_RESOLVE_SYMBOL(ncclGetVersion)
  int version = 0;
  if (table.ncclGetVersion(&version) != ncclSuccess || version < kOldestVersion)
    return library.tooOld(versionText(version), versionText(kOldestVersion));
  SW_NCCL_FUNCTIONS(SW_RESOLVE_SYMBOL)
  return {};
}

Status loadNccl() {
  static const Status kOutcome = load();
  return kOutcome;
}

const Nccl &nccl() { return table; }

Status check(ncclResult_t result, const char *function) {
  if (result == ncclSuccess || result == ncclInProgress)
    return {};
  const char *detail = table.ncclGetLastError(nullptr);
  bool hasDetail = detail && *detail != '\0';
  return error("{} failed: {}{}{}", function, table.ncclGetErrorString(result),
               hasDetail ? ": " : "", hasDetail ? detail : "");
}

} // namespace shardwright::runtime::cuda
