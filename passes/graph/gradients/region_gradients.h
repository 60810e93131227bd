#ifndef SHARDWRIGHT_PASSES_GRAPH_GRADIENTS_REGION_GRADIENTS_H
#define SHARDWRIGHT_PASSES_GRAPH_GRADIENTS_REGION_GRADIENTS_H

// The gradient of a `nn.custom` or a `spmd.manual` is another such op. It takes
// the same operands and the results' gradients, and its body repeats as much of
// the forward one as it needs.

#include "shardwright/dialects/nn/custom_ops.h"
#include "shardwright/dialects/nn/gradients/gradients.h"
#include "shardwright/dialects/spmd/manual_ops.h"

namespace shardwright {

/// Makes a block yield the gradients of some of its arguments, given those of
/// the values that it yields now, of which some are null.
using BodyDifferentiator = llvm::function_ref<mlir::LogicalResult(
    mlir::Block &body, llvm::ArrayRef<mlir::Value> grads,
    llvm::ArrayRef<mlir::Value> arguments)>;

/// `grads` has a gradient, or null, for each result.
mlir::LogicalResult differentiateCustom(nn::Backward &backward, nn::CustomOp op,
                                        llvm::ArrayRef<mlir::Value> grads,
                                        BodyDifferentiator differentiateBody);
mlir::LogicalResult differentiateManual(nn::Backward &backward,
                                        spmd::ManualOp op,
                                        llvm::ArrayRef<mlir::Value> grads,
                                        BodyDifferentiator differentiateBody);

/// Copies the op's body, which is its gradient, to the backward pass.
void copyWrittenGradient(nn::Backward &backward, nn::WithGradientOp op,
                         llvm::ArrayRef<mlir::Value> grads);

/// For an op inside a `spmd.manual`, where each device's value is a variable of
/// its own, with its own gradient.
mlir::LogicalResult differentiateCollective(nn::Backward &backward,
                                            mlir::Operation *op,
                                            mlir::Value grad);

} // namespace shardwright

#endif // SHARDWRIGHT_PASSES_GRAPH_GRADIENTS_REGION_GRADIENTS_H
