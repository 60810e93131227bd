#ifndef SHARDWRIGHT_TESTS_SIMULATED_CUDA_GRID_H
#define SHARDWRIGHT_TESTS_SIMULATED_CUDA_GRID_H

#include "shardwright/tests/simulated_cuda/module.h"
#include "shardwright/tests/simulated_cuda/stream.h"

namespace shardwright::simulator {

/// The operation that runs a kernel's threads, block by block. Fails at once
/// if the launch is beyond the hardware's limits.
///
/// A parameter that is a reference to an array bounds the kernel's accesses to
/// that array; a pointer, to the rest of its allocation.
Operation makeLaunch(const Function &function, Dim3 grid, Dim3 block,
                     unsigned dynamicSharedBytes, void *const *arguments);

} // namespace shardwright::simulator

#endif // SHARDWRIGHT_TESTS_SIMULATED_CUDA_GRID_H
