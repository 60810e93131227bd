#ifndef SHARDWRIGHT_PASSES_CODEGEN_FUSE_CONVOLUTION_ORDER_H
#define SHARDWRIGHT_PASSES_CODEGEN_FUSE_CONVOLUTION_ORDER_H

#include "shardwright/dialects/nn/custom_ops.h"
#include "shardwright/passes/codegen/fuse/layout.h"

namespace shardwright::fuse {

/// If `op` stands for a convolution, the order in which its kernel has tensor
/// number `tensor`, counting from the inputs to the result.
std::optional<Order> getConvolutionOrder(nn::KernelCallOp op, unsigned tensor);

} // namespace shardwright::fuse

#endif
