#ifndef SHARDWRIGHT_PASSES_SHARDING_RESHARD_EXPLAIN_UPDATES_H
#define SHARDWRIGHT_PASSES_SHARDING_RESHARD_EXPLAIN_UPDATES_H

#include "shardwright/passes/sharding/layouts/layout.h"

#include "mlir/Interfaces/FunctionInterfaces.h"

namespace shardwright::spmd {

/// Names `spmd.shard_optimizer` as the cause of the reshards that lead into and
/// out of each parameter's split update.
void explainUpdates(mlir::FunctionOpInterface function, LayoutTable &layouts);

} // namespace shardwright::spmd

#endif // SHARDWRIGHT_PASSES_SHARDING_RESHARD_EXPLAIN_UPDATES_H
