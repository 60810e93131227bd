#include "shardwright/mlir/embed/embed.h"

#include "mlir/IR/DialectRegistry.h"

namespace shardwright::spmd {

void registerSharding(mlir::DialectRegistry &registry) {
  registry.insert<SpmdDialect>();
  registerUpstreamShardingRules(registry);
}

} // namespace shardwright::spmd
