#ifndef SHARDWRIGHT_PASSES_GRAPH_STAGES_LAYERS_H
#define SHARDWRIGHT_PASSES_GRAPH_STAGES_LAYERS_H

// The model's layers, and the patterns that map them to stages.

#include "shardwright/passes/common/source.h"
#include "shardwright/passes/common/tensors.h"
#include "shardwright/passes/plan/plan.h"

namespace shardwright::stages {

/// Which ops use which parameters, and under which names.
///
/// A layer is known by its parameters. An op stands for the one whose module it
/// is in, so a weight with two names is in two layers. An op elsewhere only
/// borrows it, unless it is the first use of a parameter that has no such op.
class ParameterUses {
public:
  explicit ParameterUses(mlir::func::FuncOp function);

  /// The argument of which `value` is a view, or null.
  mlir::BlockArgument findParameter(mlir::Value value) const {
    return views.lookup(value);
  }

  /// The names that `op`, or an op inside it, stands for.
  llvm::SmallVector<llvm::StringRef> getNames(mlir::Operation *op) const;

  const std::vector<NamedTensor> tensors;

private:
  llvm::DenseMap<mlir::Value, mlir::BlockArgument> views;
  llvm::DenseMap<mlir::Operation *, llvm::SmallVector<llvm::StringRef, 2>>
      names;
};

using LayerPatterns = std::vector<std::pair<Word, int64_t>>;

/// The module or parameter that `pattern` describes, and that is or contains
/// `name`; empty if there is none.
llvm::StringRef findMatch(llvm::StringRef pattern, llvm::StringRef name);

/// The model's layers, in order, for a split into at least `stages`. Each is
/// the modules or parameters that no cut may part.
std::vector<std::vector<std::string>> listLayers(mlir::func::FuncOp function,
                                                 int64_t stages);

/// Cuts the model, between its layers, into `count` stages whose largest has
/// the least arithmetic. Errors and the patterns are at `location`.
mlir::FailureOr<LayerPatterns> balance(mlir::func::FuncOp function,
                                       const ParameterUses &uses, int64_t count,
                                       mlir::Location location);

} // namespace shardwright::stages

#endif // SHARDWRIGHT_PASSES_GRAPH_STAGES_LAYERS_H
