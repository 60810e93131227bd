#include "shardwright/rules/upstream/rules.h"

#include "shardwright/rules/rule_table.h"

#include "mlir/IR/DialectRegistry.h"

namespace shardwright::spmd {

void registerUpstreamShardingRules(mlir::DialectRegistry &registry) {
  registry.addExtension(+[](mlir::MLIRContext *, SpmdDialect *dialect) {
    RuleTable &rules = RuleTable::get(dialect);
    rules.add("tensor.extract", "x(...), indices()* -> y()  whole ...");
    rules.add("tensor.splat", "x(), sizes()* -> y(...)");
  });
}

} // namespace shardwright::spmd
