// Compiles a program of `tiny` ops into the one that each device runs.

#include "dialect.h"
#include "shardwright/mlir/embed/embed.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Parser/Parser.h"
#include "llvm/Support/SourceMgr.h"

using namespace mlir;
namespace spmd = shardwright::spmd;

namespace {

struct SumRule
    : spmd::ShardingRuleOpInterface::ExternalModel<SumRule, tiny::SumOp> {
  std::string getShardingRule(Operation *op) const {
    return cast<tiny::SumOp>(op).getRows()
               ? "x(i j) -> y(i)  reduce sum j; keeps sum: x -> y"
               : "x(i j) -> y(j)  reduce sum i; keeps sum: x -> y";
  }
};

void addRules(MLIRContext *context, tiny::TinyDialect *,
              spmd::SpmdDialect *dialect) {
  spmd::RuleTable &rules = spmd::RuleTable::get(dialect);
  rules.add("tiny.dense",
            "x(m k), w(k n) -> y(m n)  reduce sum k; product m k n");
  rules.add("tiny.relu", "x(...) -> y(...)");
  tiny::SumOp::attachInterface<SumRule>(*context);
}

} // namespace

int main(int argc, char **argv) {
  if (argc != 2) {
    llvm::errs() << "usage: tiny-compile MODEL.mlir\n";
    return EXIT_FAILURE;
  }

  DialectRegistry registry;
  registry.insert<func::FuncDialect, tiny::TinyDialect>();
  spmd::registerSharding(registry);
  registry.addExtension(addRules);
  MLIRContext context(registry);

  llvm::SourceMgr sources;
  SourceMgrDiagnosticHandler diagnostics(sources, &context);
  auto module = parseSourceFile<ModuleOp>(argv[1], sources, &context);
  if (!module)
    return EXIT_FAILURE;

  PassManager passes(&context);
  spmd::buildShardingPipeline(passes, {.strict = true});
  if (failed(passes.run(*module)))
    return EXIT_FAILURE;

  module->print(llvm::outs());
  return EXIT_SUCCESS;
}
