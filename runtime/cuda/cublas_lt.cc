#include "shardwright/runtime/cuda/cublas_lt.h"

#include "shardwright/runtime/support/error.h"

namespace shardwright::runtime::cuda {

static constexpr size_t kOldestVersion = 130000;

static CublasLt table;

static std::string versionText(size_t version) {
  return text("{}.{}", version / 10000, version / 100 % 100);
}

static Status load() {
  SW_TRY_ASSIGN(Library library,
                Library::open({"cuBLASLt", "libcublasLt.so.13",
                               "Install cuBLAS for CUDA 13, which is part of "
                               "the CUDA toolkit."}));
  SW_RESOLVE_SYMBOL(cublasLtGetVersion)
  if (size_t version = table.cublasLtGetVersion(); version < kOldestVersion)
    return library.tooOld(versionText(version), versionText(kOldestVersion));
  SW_CUBLAS_LT_FUNCTIONS(SW_RESOLVE_SYMBOL)
  return {};
}

Status loadCublasLt() {
  static const Status kOutcome = load();
  return kOutcome;
}

const CublasLt &cublasLt() { return table; }

Status check(cublasStatus_t status, const char *function) {
  if (status == CUBLAS_STATUS_SUCCESS)
    return {};
  return error("{} failed: {} (cuBLAS status {})", function,
               table.cublasLtGetStatusString(status), static_cast<int>(status));
}

} // namespace shardwright::runtime::cuda
