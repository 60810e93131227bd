#ifndef SHARDWRIGHT_RUNTIME_PROCESSES_LAUNCHER_H
#define SHARDWRIGHT_RUNTIME_PROCESSES_LAUNCHER_H

#include "shardwright/runtime/device/backend.h"

namespace shardwright::runtime {

/// How many processes mpirun, srun or torchrun started, by what they put in the
/// environment; 1 if none of them did.
int64_t launchedProcessCount();

/// This process's place among them. Under mpirun and srun this starts MPI.
Result<Process> joinLaunchedProcesses();

} // namespace shardwright::runtime

#endif // SHARDWRIGHT_RUNTIME_PROCESSES_LAUNCHER_H
