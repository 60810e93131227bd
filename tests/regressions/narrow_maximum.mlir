// GELU is not rounded where it is fused, and its maximum is where it is stored.
// An element must still equal the maximum, or the gradient divides by zero.

// RUN: spmd-check %s --plan '{grad: true, microbatches: 2}' --target cpu

func.func @main(%x: tensor<6x16xf16>, %w: tensor<16xf16> {spmd.role = "parameter"}) -> tensor<f16> {
  %0 = nn.mul %x, %w : (tensor<6x16xf16>, tensor<16xf16>) -> tensor<6x16xf16>
  %1 = nn.gelu %0 : (tensor<6x16xf16>) -> tensor<6x16xf16>
  %2 = nn.reduce max %1 dims [0] : (tensor<6x16xf16>) -> tensor<16xf16>
  %3 = nn.reduce sum %2 dims [0] : (tensor<16xf16>) -> tensor<f16>
  return %3 : tensor<f16>
}
