#ifndef SHARDWRIGHT_RUNTIME_CUDA_RENDEZVOUS_H
#define SHARDWRIGHT_RUNTIME_CUDA_RENDEZVOUS_H

#include "shardwright/runtime/cuda/nccl_library.h"
#include "shardwright/runtime/device/backend.h"

#include <mutex>

namespace shardwright::runtime::cuda {

/// Gets all ranks the id with which they join one NCCL communicator.
///
/// Threads share one rendezvous. Processes get rank 0's id by the launcher's
/// broadcast. Under torchrun, which has none, NCCL itself meets at the address
/// in NCCL_COMM_ID, by default MASTER_ADDR and the port after MASTER_PORT.
class Rendezvous {
public:
  /// All processes of the job call it together.
  static Result<std::shared_ptr<Rendezvous>>
  create(const std::optional<Process> &process);

  /// Whether ranks that were aborted can join again.
  bool isRepeatable() const { return inOneProcess; }

  /// Starts to join, for the `attempt`th time, with the rank's GPU bound.
  Status join(size_t attempt, int rank, int rankCount, ncclComm_t &world);

private:
  bool inOneProcess = true;
  /// Set under torchrun.
  std::string address;
  std::mutex mutex;
  std::vector<ncclUniqueId> ids;
};

} // namespace shardwright::runtime::cuda

#endif // SHARDWRIGHT_RUNTIME_CUDA_RENDEZVOUS_H
