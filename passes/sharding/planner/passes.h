#ifndef SHARDWRIGHT_PASSES_SHARDING_PLANNER_PASSES_H
#define SHARDWRIGHT_PASSES_SHARDING_PLANNER_PASSES_H

#include "shardwright/passes/common/cost/hardware.h"
#include "shardwright/passes/common/pass.h"

namespace shardwright::spmd {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "shardwright/passes/sharding/planner/passes.h.inc"

/// For any `hardware`, in place of the one that `options` name.
std::unique_ptr<mlir::Pass> createSearchPass(const SearchPassOptions &options,
                                             Hardware hardware);

} // namespace shardwright::spmd

#endif // SHARDWRIGHT_PASSES_SHARDING_PLANNER_PASSES_H
