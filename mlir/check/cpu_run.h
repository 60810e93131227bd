#ifndef SHARDWRIGHT_MLIR_CHECK_CPU_RUN_H
#define SHARDWRIGHT_MLIR_CHECK_CPU_RUN_H

#include "shardwright/mlir/check/program.h"

namespace shardwright::check {

/// Like `interpretSteps`, but with generated kernels on the real runtime, one
/// thread for each rank.
mlir::FailureOr<Outputs> runStepsOnCpu(mlir::ModuleOp program,
                                       const Tensors &inputs, int64_t steps);

} // namespace shardwright::check

#endif // SHARDWRIGHT_MLIR_CHECK_CPU_RUN_H
