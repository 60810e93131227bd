// What a custom op needs on its shards if its rule has windows or scans.

#ifndef SHARDWRIGHT_PASSES_DEVICE_CUSTOM_WINDOWED_OP_H
#define SHARDWRIGHT_PASSES_DEVICE_CUSTOM_WINDOWED_OP_H

#include "shardwright/dialects/nn/custom_ops.h"
#include "shardwright/passes/sharding/layouts/layout.h"
#include "shardwright/rules/projection.h"
#include "shardwright/rules/rule_table.h"

namespace shardwright::nn {

/// A custom op of a partitioned function, with its rule for its whole tensors.
class WindowedOp {
public:
  static mlir::FailureOr<WindowedOp> read(CustomOp op,
                                          spmd::LayoutTable &layouts);

  /// Whether the partitioner adds carries to the results.
  bool splitsScan() const;

  /// Cuts the body along the windows, if the op has been given halos. Returns
  /// its position along all other dimensions, which are still whole in the
  /// body.
  mlir::ArrayAttr cutBody(spmd::RuleCache &rules);

  /// A kernel always gets just what its windows cover, as if that were the
  /// whole dimension. This changes the op's operands and position to say so.
  void prepareKernel(mlir::OpBuilder &builder);

private:
  WindowedOp(CustomOp op, spmd::LayoutTable &layouts);

  bool splitsWindow() const;
  /// The position, with the dimensions for which `test` holds made whole at the
  /// size that they have now.
  mlir::ArrayAttr
  makeWhole(llvm::function_ref<bool(const spmd::TensorFactors &, size_t)> test);

  CustomOp op;
  spmd::LayoutTable *layouts;
  mlir::ArrayAttr position;
  spmd::OpRule rule;
  /// Only of the factors that are a dimension by themselves.
  spmd::FactorAxes factors;
};

} // namespace shardwright::nn

#endif // SHARDWRIGHT_PASSES_DEVICE_CUSTOM_WINDOWED_OP_H
