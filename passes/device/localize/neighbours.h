// Writes halos and carries as collectives on their edges.

#ifndef SHARDWRIGHT_PASSES_DEVICE_LOCALIZE_NEIGHBOURS_H
#define SHARDWRIGHT_PASSES_DEVICE_LOCALIZE_NEIGHBOURS_H

#include "shardwright/dialects/spmd/ops.h"
#include "shardwright/passes/device/shards/shard_builder.h"

namespace shardwright::nn {

/// Each returns the op's replacement.
mlir::Value lowerHalo(ShardBuilder &b, const spmd::Mesh &mesh, spmd::HaloOp op);
mlir::Value lowerCarry(ShardBuilder &b, const spmd::Mesh &mesh,
                       spmd::CarryOp op);

} // namespace shardwright::nn

#endif // SHARDWRIGHT_PASSES_DEVICE_LOCALIZE_NEIGHBOURS_H
