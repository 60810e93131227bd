#ifndef SHARDWRIGHT_RUNTIME_CPU_MPI_COMMUNICATOR_H
#define SHARDWRIGHT_RUNTIME_CPU_MPI_COMMUNICATOR_H

#include "shardwright/runtime/device/backend.h"

namespace shardwright::runtime {

/// A communicator between processes on host memory. It reduces in the order in
/// which rank threads do, and so gives the same bits.
Result<std::unique_ptr<Communicator>>
createMpiCommunicator(const Process &process, double timeoutSeconds);

} // namespace shardwright::runtime

#endif // SHARDWRIGHT_RUNTIME_CPU_MPI_COMMUNICATOR_H
