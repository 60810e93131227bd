#ifndef SHARDWRIGHT_RUNTIME_CUDA_HOST_REDUCTION_H
#define SHARDWRIGHT_RUNTIME_CUDA_HOST_REDUCTION_H

#include "shardwright/runtime/cuda/gpu.h"

namespace shardwright::runtime::cuda {

/// Finishes a reduction that NCCL cannot do: it has no 16-bit integers, and its
/// maximum and minimum drop NaNs. NCCL only collects each rank's part, and the
/// host combines them. The steps are ordered by the stream, so they can be
/// captured and do not stall the thread that issues them.
class HostReduction {
public:
  static bool isNeededFor(const Exchange &exchange);

  static Result<std::unique_ptr<HostReduction>>
  create(const Gpu &gpu, const Exchange &exchange);

  /// Where the parts go, one after another; each is the size of the output.
  void *parts() const { return deviceParts.get(); }

  /// Queues the reduction of the parts, with the GPU bound.
  Status enqueue(void *output, CUstream stream);

private:
  static void reduce(void *self);

  Exchange exchange;
  size_t partBytes = 0;
  Owned<std::byte *> deviceParts;
  Owned<std::byte *> hostParts;
  std::vector<const std::byte *> inputs;
};

} // namespace shardwright::runtime::cuda

#endif // SHARDWRIGHT_RUNTIME_CUDA_HOST_REDUCTION_H
