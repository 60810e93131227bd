#ifndef SHARDWRIGHT_PASSES_CODEGEN_CUDA_CUDA_TARGET_H
#define SHARDWRIGHT_PASSES_CODEGEN_CUDA_CUDA_TARGET_H

#include "shardwright/passes/codegen/bundle/target.h"

#include <memory>

namespace shardwright {

/// Writes kernels as CUDA C++ and compiles them with NVRTC: to a cubin for each
/// of `architectures`, such as "sm_90", and to PTX for the newest of them,
/// which later GPUs can run. The default is sm_80, sm_90 and sm_100. "sm_90a"
/// stands alone, and gives attention by `wgmma` and no PTX.
std::unique_ptr<Target>
createCudaTarget(llvm::ArrayRef<std::string> architectures);

} // namespace shardwright

#endif // SHARDWRIGHT_PASSES_CODEGEN_CUDA_CUDA_TARGET_H
