#ifndef SHARDWRIGHT_RULES_UPSTREAM_RULES_H
#define SHARDWRIGHT_RULES_UPSTREAM_RULES_H

namespace mlir {
class DialectRegistry;
} // namespace mlir

namespace shardwright::spmd {

/// Adds `arith`, `math`, `tensor` and `linalg` to `registry`, with sharding
/// rules for their ops on tensors. Calls and control flow need none.
void registerUpstreamShardingRules(mlir::DialectRegistry &registry);

} // namespace shardwright::spmd

#endif // SHARDWRIGHT_RULES_UPSTREAM_RULES_H
