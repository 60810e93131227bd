#ifndef SHARDWRIGHT_PASSES_PIPELINES_HARDWARE_H
#define SHARDWRIGHT_PASSES_PIPELINES_HARDWARE_H

#include "shardwright/passes/codegen/bundle/target.h"
#include "shardwright/passes/plan/plan.h"

namespace shardwright {

/// The rates of the plan's `hardware`, or else of the target's, for a mesh of
/// `devices`. Ranks on the CPU share the machine, which is measured once.
mlir::FailureOr<spmd::Hardware> resolveHardware(const Plan &plan,
                                                const Target &target,
                                                int64_t devices,
                                                mlir::MLIRContext *context);

} // namespace shardwright

#endif // SHARDWRIGHT_PASSES_PIPELINES_HARDWARE_H
