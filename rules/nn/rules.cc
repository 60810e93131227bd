#include "shardwright/rules/nn/rules.h"

#include "shardwright/dialects/nn/custom_ops.h"

#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/DialectRegistry.h"

using namespace mlir;

namespace shardwright::nn {

void registerShardingRules(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *, spmd::SpmdDialect *dialect) {
    spmd::RuleTable &rules = spmd::RuleTable::get(dialect);
    addCacheRules(rules);
    addElementwiseRules(rules);
    addLayoutRules(rules);
    addLinearRules(rules);
    addLossRules(rules);
    addNeuralRules(rules);
    addOptimizerRules(rules);
    addWindowRules(rules);
    rules.add("nn.custom", [](Operation *op) {
      return cast<CustomOp>(op).getOpRule().str();
    });
  });
}

std::string nameDims(ArrayRef<int64_t> dims) {
  std::string names;
  for (int64_t dim : dims)
    names += " d" + std::to_string(dim);
  return names;
}

std::string nameDims(Value tensor) {
  int64_t rank = cast<ShapedType>(tensor.getType()).getRank();
  return nameDims(llvm::to_vector(llvm::seq(rank)));
}

} // namespace shardwright::nn
