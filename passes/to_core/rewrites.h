#ifndef SHARDWRIGHT_PASSES_TO_CORE_REWRITES_H
#define SHARDWRIGHT_PASSES_TO_CORE_REWRITES_H

// The steps of --nn-to-core that earlier passes also take.

#include "mlir/IR/BuiltinOps.h"

namespace shardwright {

/// Inlines every call and erases the private functions. Fails, with an error,
/// on recursion or a function without a body.
llvm::LogicalResult inlineCalls(mlir::ModuleOp module);

/// Replaces `op` by its expansion, if it has one. The parts are not expanded.
llvm::LogicalResult expandOnce(mlir::Operation *op);

/// Fails, with an error, if an offset on a serial axis was written outside a
/// loop over it, where the axis has no position.
llvm::LogicalResult checkSerialAxesAreLoops(mlir::ModuleOp module);

void eraseDeadOps(mlir::Operation *root);

/// Folds, removes dead ops and merges equal ones. Unlike `--canonicalize` it
/// leaves branches and loops as they are.
void cleanUp(mlir::Operation *root);

} // namespace shardwright

#endif // SHARDWRIGHT_PASSES_TO_CORE_REWRITES_H
