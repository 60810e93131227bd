// What a plan leaves open for a model, in the planner's terms, and the way back
// from the planner's choice to a plan.

#ifndef SHARDWRIGHT_PASSES_PIPELINES_SEARCH_SPACE_H
#define SHARDWRIGHT_PASSES_PIPELINES_SEARCH_SPACE_H

#include "shardwright/passes/codegen/bundle/target.h"
#include "shardwright/passes/common/tensors.h"
#include "shardwright/passes/plan/plan.h"
#include "shardwright/passes/sharding/planner/choice.h"
#include "shardwright/passes/sharding/planner/ways.h"

namespace shardwright {

struct SearchSpace {
  /// Builds the step as far as `plan` decides it. `plan` must outlive the
  /// result.
  static mlir::FailureOr<std::unique_ptr<SearchSpace>>
  create(mlir::ModuleOp model, const Plan &plan, const Target &target);

  /// The plan with all that `choice` adds, which asks for no search.
  Plan complete(llvm::ArrayRef<spmd::planner::Way> ways,
                const spmd::planner::Freedom &given,
                const spmd::planner::Choice &choice) const;

  /// "data=8, model=2; fsdp; 4 microbatches".
  std::string summarize(llvm::ArrayRef<spmd::planner::Way> ways,
                        const spmd::planner::Choice &choice) const;

  const Plan &plan;
  /// Where the plan asks for the search.
  mlir::Location location;
  mlir::OwningOpRef<mlir::ModuleOp> step;
  std::unique_ptr<spmd::RuleCache> rules;
  spmd::planner::Outline outline;
  /// Its limits are only the plan's budget.
  spmd::planner::Freedom freedom;
  /// The step's arguments and results.
  std::vector<NamedTensor> tensors;
  /// For each of the outline's layers, the modules or parameters that it is.
  std::vector<std::vector<std::string>> layers;
  int64_t ops = 0;
};

/// The devices of the plan's mesh, or else of the model's.
int64_t countDevices(mlir::ModuleOp model, const Plan &plan);

} // namespace shardwright

#endif // SHARDWRIGHT_PASSES_PIPELINES_SEARCH_SPACE_H
