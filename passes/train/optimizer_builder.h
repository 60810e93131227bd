#ifndef SHARDWRIGHT_PASSES_TRAIN_OPTIMIZER_BUILDER_H
#define SHARDWRIGHT_PASSES_TRAIN_OPTIMIZER_BUILDER_H

#include "shardwright/dialects/nn/graph_builder.h"
#include "shardwright/passes/prepare/program.h"
#include "shardwright/passes/train/options.h"

namespace shardwright {

/// Builds an optimizer's state and its updates.
class OptimizerBuilder {
public:
  /// Adds the step count and each group's settings as state, and builds the
  /// scalars that the updates share.
  OptimizerBuilder(nn::GraphBuilder &g, ProgramEditor &program,
                   const Optimizer &optimizer);

  /// The learning rate of a group.
  mlir::Value getRate(size_t group) const { return groups[group].rate; }

  /// Updates `parameter` by `grad * scale` if `enabled`.
  void update(nn::GraphBuilder &g, size_t group, mlir::BlockArgument parameter,
              llvm::StringRef name, mlir::Value grad, mlir::Value enabled,
              mlir::Value scale);

  /// Counts the step if `enabled`.
  void finishStep(nn::GraphBuilder &g, mlir::Value enabled);

private:
  struct Group {
    mlir::Value rate;
    /// The last operands of the group's update op.
    llvm::SmallVector<mlir::Value> settings;
  };

  Group buildGroup(nn::GraphBuilder &g, size_t index);

  ProgramEditor &program;
  const Optimizer &optimizer;
  mlir::BlockArgument step;
  llvm::SmallVector<Group> groups;
};

} // namespace shardwright

#endif // SHARDWRIGHT_PASSES_TRAIN_OPTIMIZER_BUILDER_H
