#ifndef SHARDWRIGHT_RULES_UPSTREAM_RULES_H
#define SHARDWRIGHT_RULES_UPSTREAM_RULES_H

namespace mlir {
class DialectRegistry;
} // namespace mlir

namespace shardwright::spmd {

/// Gives sharding rules to the upstream ops that pass between scalars and
/// tensors, in contexts that use `registry`. Calls and control flow need none.
void registerUpstreamShardingRules(mlir::DialectRegistry &registry);

} // namespace shardwright::spmd

#endif // SHARDWRIGHT_RULES_UPSTREAM_RULES_H
