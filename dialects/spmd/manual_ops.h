#ifndef SHARDWRIGHT_DIALECTS_SPMD_MANUAL_OPS_H
#define SHARDWRIGHT_DIALECTS_SPMD_MANUAL_OPS_H

#include "shardwright/dialects/spmd/ops.h"

#define GET_OP_CLASSES
#include "shardwright/dialects/spmd/manual_ops.h.inc"

namespace shardwright::spmd {

/// Whether `op` is a collective, slice or `make_partial` that the author of a
/// `spmd.manual` wrote. To the sharding passes it is an op like any other: it
/// changes what each device holds, and no sharding.
bool isManualCollective(mlir::Operation *op);

} // namespace shardwright::spmd

#endif // SHARDWRIGHT_DIALECTS_SPMD_MANUAL_OPS_H
