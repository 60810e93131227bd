#ifndef SHARDWRIGHT_DIALECTS_SPMD_INPUTS_FIRST_H
#define SHARDWRIGHT_DIALECTS_SPMD_INPUTS_FIRST_H

#include "mlir/IR/Value.h"

namespace shardwright {

/// Calls `visit` on `root`, and before that on its inputs and theirs, left to
/// right. It skips a value that `isDone`, which `visit` must make it. Unlike
/// recursion it follows a chain of any length.
inline void visitInputsFirst(
    mlir::Value root, llvm::function_ref<bool(mlir::Value)> isDone,
    llvm::function_ref<llvm::SmallVector<mlir::Value>(mlir::Value)> getInputs,
    llvm::function_ref<void(mlir::Value)> visit) {
  llvm::SmallVector<std::pair<mlir::Value, bool>> pending = {{root, false}};
  while (!pending.empty()) {
    auto [value, hasItsInputs] = pending.pop_back_val();
    if (isDone(value))
      continue;
    if (hasItsInputs) {
      visit(value);
      continue;
    }
    pending.emplace_back(value, true);
    llvm::SmallVector<mlir::Value> inputs = getInputs(value);
    for (mlir::Value input : llvm::reverse(inputs))
      pending.emplace_back(input, false);
  }
}

} // namespace shardwright

#endif // SHARDWRIGHT_DIALECTS_SPMD_INPUTS_FIRST_H
