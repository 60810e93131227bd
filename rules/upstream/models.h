#ifndef SHARDWRIGHT_RULES_UPSTREAM_MODELS_H
#define SHARDWRIGHT_RULES_UPSTREAM_MODELS_H

// External models made from plain functions, so that one serves many ops.

#include "shardwright/rules/adapt/interface.h"
#include "shardwright/rules/rule_interface.h"

namespace shardwright::spmd::upstream {

template <std::string (*Write)(mlir::Operation *)>
struct RuleModel : ShardingRuleOpInterface::FallbackModel<RuleModel<Write>> {
  std::string getShardingRule(mlir::Operation *op) const { return Write(op); }
  llvm::StringRef getRuleName(mlir::Operation *op) const {
    return op->getName().getStringRef();
  }
};

template <void (*Adapt)(mlir::Operation *, mlir::OpBuilder &)>
struct AdaptModel : AdaptOpInterface::FallbackModel<AdaptModel<Adapt>> {
  void adaptToShards(mlir::Operation *op, mlir::OpBuilder &builder) const {
    Adapt(op, builder);
  }
};

template <typename Model, typename... Ops>
void attach(mlir::MLIRContext *context) {
  (Ops::template attachInterface<Model>(*context), ...);
}

/// `dialect` is `arith` or `math`.
void attachElementwiseRules(mlir::Dialect *dialect);
void attachTensorRules(mlir::MLIRContext *context);
void attachLinalgRules(mlir::MLIRContext *context);

void adaptStructuredOp(mlir::Operation *operation, mlir::OpBuilder &builder);

} // namespace shardwright::spmd::upstream

#endif // SHARDWRIGHT_RULES_UPSTREAM_MODELS_H
