#ifndef SHARDWRIGHT_RULES_NN_RULES_H
#define SHARDWRIGHT_RULES_NN_RULES_H

#include "shardwright/rules/rule_table.h"

namespace shardwright::nn {

/// Gives every `nn` op its sharding rule, in contexts that use `registry`.
void registerShardingRules(mlir::DialectRegistry &registry);

// One for each family of ops.
void addCacheRules(spmd::RuleTable &rules);
void addElementwiseRules(spmd::RuleTable &rules);
void addLayoutRules(spmd::RuleTable &rules);
void addLinearRules(spmd::RuleTable &rules);
void addLossRules(spmd::RuleTable &rules);
void addNeuralRules(spmd::RuleTable &rules);
void addOptimizerRules(spmd::RuleTable &rules);
void addWindowRules(spmd::RuleTable &rules);

/// Factors named after dimension numbers: `{1, 0}` is " d1 d0".
std::string nameDims(llvm::ArrayRef<int64_t> dims);
/// Likewise for all of a tensor's dimensions, in order.
std::string nameDims(mlir::Value tensor);

} // namespace shardwright::nn

#endif // SHARDWRIGHT_RULES_NN_RULES_H
