// RUN: spmd-opt %s --nn-set-precision=compute=f16 | FileCheck %s

// A product of bf16 operands cannot have an f16 result.

// CHECK: nn.einsum {{.*}} : (tensor<4xbf16>, tensor<4xbf16>) -> tensor<4xf32>
func.func @main(%w: tensor<4xf32> {spmd.role = "parameter"}) -> tensor<4xf32> {
  %0 = nn.cast %w : (tensor<4xf32>) -> tensor<4xbf16>
  %1 = nn.einsum "i,i->i" %0, %0 : (tensor<4xbf16>, tensor<4xbf16>) -> tensor<4xf32>
  return %1 : tensor<4xf32>
}
