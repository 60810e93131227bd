#ifndef SHARDWRIGHT_CHECK_BUNDLE_RUN_H
#define SHARDWRIGHT_CHECK_BUNDLE_RUN_H

#include "shardwright/check/program.h"

namespace shardwright {
class Target;
} // namespace shardwright

namespace shardwright::check {

/// CUDA's if `engine` names it, and else the CPU's.
std::unique_ptr<Target> createTargetFor(Engine engine,
                                        mlir::MLIRContext *context);

/// Compiles a program of core ops for the CPU or for CUDA, and runs it as
/// `interpretSteps` does. Without a GPU for each rank, all share the first.
/// `staged`, the same program cut into stages, is compiled in its place.
mlir::FailureOr<Outputs> runBundle(mlir::ModuleOp program,
                                   const Tensors &inputs, int64_t steps,
                                   Engine engine,
                                   mlir::ModuleOp staged = nullptr);

} // namespace shardwright::check

#endif // SHARDWRIGHT_CHECK_BUNDLE_RUN_H
