#ifndef SHARDWRIGHT_RUNTIME_CUDA_STAGED_COMMUNICATOR_H
#define SHARDWRIGHT_RUNTIME_CUDA_STAGED_COMMUNICATOR_H

#include "shardwright/runtime/cuda/gpu.h"
#include "shardwright/runtime/device/communicator.h"

namespace shardwright::runtime::cuda {

/// Collectives for ranks that share a GPU, which NCCL refuses. Data goes to
/// host memory and through `host`, so this is for checking, not for speed, and
/// cannot be captured.
std::unique_ptr<Communicator>
createStagedCommunicator(std::shared_ptr<Gpu> gpu,
                         std::unique_ptr<Communicator> host);

} // namespace shardwright::runtime::cuda

#endif // SHARDWRIGHT_RUNTIME_CUDA_STAGED_COMMUNICATOR_H
