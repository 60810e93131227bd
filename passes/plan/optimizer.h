#ifndef SHARDWRIGHT_PASSES_PLAN_OPTIMIZER_H
#define SHARDWRIGHT_PASSES_PLAN_OPTIMIZER_H

#include "shardwright/passes/plan/plan.h"

namespace shardwright {

/// Reads the key `optimizer` into the plan's step, and its groups' patterns.
mlir::LogicalResult readOptimizer(const document::Node &node, Plan &plan);

} // namespace shardwright

#endif // SHARDWRIGHT_PASSES_PLAN_OPTIMIZER_H
