#ifndef SHARDWRIGHT_RUNTIME_CUDA_KERNEL_SET_H
#define SHARDWRIGHT_RUNTIME_CUDA_KERNEL_SET_H

#include "shardwright/runtime/cuda/gpu.h"

namespace shardwright::runtime::cuda {

/// Loads, of each module, the newest cubin that runs on the GPU, or else the
/// newest PTX that the driver can compile for it.
Result<std::unique_ptr<KernelSet>> loadKernelSet(const Gpu &gpu,
                                                 const Bundle &bundle);

} // namespace shardwright::runtime::cuda

#endif // SHARDWRIGHT_RUNTIME_CUDA_KERNEL_SET_H
