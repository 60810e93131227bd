// Gives a split op what it needs of its neighbours' shards.

#ifndef SHARDWRIGHT_PASSES_SHARDING_PARTITION_NEIGHBOURS_H
#define SHARDWRIGHT_PASSES_SHARDING_PARTITION_NEIGHBOURS_H

#include "shardwright/passes/common/cost/halo_plan.h"
#include "shardwright/passes/sharding/partition/split_op.h"

namespace shardwright::spmd {

/// A `spmd.halo`, or `input` itself if that is what the windows cover.
mlir::Value buildHalo(mlir::OpBuilder &builder, mlir::Location loc,
                      const Mesh &mesh, mlir::Value input, const Halo &halo,
                      bool picks = false, mlir::Value base = nullptr);

/// Whether a factor that has a window is split.
bool splitsWindow(const SplitOp &split);

/// If it `splitsWindow`, gives the op just what its windows cover, in all its
/// dimensions that have one. Its results get the carries of its split scans.
void exchangeEdges(const Mesh &mesh, const SplitOp &split);

/// Replaces by halos, and erases, an op that `copies` and `splitsWindow`.
void replaceByHalos(const Mesh &mesh, const SplitOp &split);

} // namespace shardwright::spmd

#endif // SHARDWRIGHT_PASSES_SHARDING_PARTITION_NEIGHBOURS_H
