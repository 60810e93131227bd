#ifndef SHARDWRIGHT_RUNTIME_CPU_BACKEND_H
#define SHARDWRIGHT_RUNTIME_CPU_BACKEND_H

#include "shardwright/runtime/device/backend.h"

namespace shardwright::runtime {

/// Ranks on the host's cores. They exchange data through shared memory if they
/// are threads, and through MPI if they are processes.
Result<std::vector<Rank>> createCpuRanks(const BackendOptions &options);

} // namespace shardwright::runtime

#endif // SHARDWRIGHT_RUNTIME_CPU_BACKEND_H
