#ifndef SHARDWRIGHT_RUNTIME_CPU_KERNELS_H
#define SHARDWRIGHT_RUNTIME_CPU_KERNELS_H

#include "shardwright/runtime/device/device.h"

namespace shardwright::runtime {

/// Loads the shared objects of a CPU bundle. Its kernels will run on `threads`
/// threads.
Result<std::unique_ptr<KernelSet>> loadCpuKernels(const Bundle &bundle,
                                                  int64_t threads);

} // namespace shardwright::runtime

#endif // SHARDWRIGHT_RUNTIME_CPU_KERNELS_H
