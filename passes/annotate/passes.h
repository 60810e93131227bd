#ifndef SHARDWRIGHT_PASSES_ANNOTATE_PASSES_H
#define SHARDWRIGHT_PASSES_ANNOTATE_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace shardwright {

struct Plan;

/// What `--spmd-annotate` does, for a plan that has been read already.
mlir::LogicalResult annotate(mlir::ModuleOp module, const Plan &plan);

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "shardwright/passes/annotate/passes.h.inc"

} // namespace shardwright

#endif // SHARDWRIGHT_PASSES_ANNOTATE_PASSES_H
