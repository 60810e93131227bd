#ifndef SHARDWRIGHT_PASSES_SHARDING_PROPAGATE_PROPAGATION_H
#define SHARDWRIGHT_PASSES_SHARDING_PROPAGATE_PROPAGATION_H

// The steps of `--spmd-propagate`.

#include "shardwright/passes/sharding/propagate/graph.h"

namespace shardwright::spmd {

/// Gives every call its own copy of its callee. Recursion is an error.
mlir::LogicalResult specializeCalls(mlir::ModuleOp module);

/// Splits each parameter over the function's `spmd.fsdp` axes, and with it its
/// gradient and optimizer state, but no activation.
mlir::LogicalResult splitParameters(PropagationGraph &graph,
                                    mlir::FunctionOpInterface function);

/// Splits the update of each parameter, its gradient and the state that is like
/// it over the `spmd.shard_optimizer` axes. The parameter stays as it is.
mlir::LogicalResult splitUpdates(PropagationGraph &graph,
                                 mlir::FunctionOpInterface function);

/// If the function has `spmd.microbatches`, puts an open constraint on each
/// input that has the batch, to stand for one microbatch of it. The batch is
/// the first dimension of the first input, and of others where it has that
/// size.
mlir::LogicalResult markBatch(const Mesh &mesh,
                              mlir::FunctionOpInterface function);

/// Splits each device's part of that batch over a serial axis.
void splitBatch(PropagationGraph &graph, LayoutTable &layouts,
                mlir::FunctionOpInterface function);

/// Builds the graph of `module`, whose calls it specializes, and finds every
/// node's sharding without writing it.
mlir::LogicalResult propagate(mlir::ModuleOp module, LayoutTable &layouts,
                              PropagationGraph &graph);

} // namespace shardwright::spmd

#endif // SHARDWRIGHT_PASSES_SHARDING_PROPAGATE_PROPAGATION_H
