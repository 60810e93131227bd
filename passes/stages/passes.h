#ifndef SHARDWRIGHT_PASSES_STAGES_PASSES_H
#define SHARDWRIGHT_PASSES_STAGES_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace shardwright {

struct Plan;

/// `--nn-assign-stages` for a plan that has been read, and outlives the pass.
std::unique_ptr<mlir::Pass> createAssignStagesPass(const Plan &plan);

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "shardwright/passes/stages/passes.h.inc"

} // namespace shardwright

#endif // SHARDWRIGHT_PASSES_STAGES_PASSES_H
