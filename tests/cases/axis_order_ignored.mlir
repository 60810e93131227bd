// RUN: spmd-check %s --target cpu --print collectives,values | FileCheck %s

// Both operands split k over the same axes, but devices 1 and 2 hold columns of
// one that do not meet their rows of the other.

// CHECK: result0 = {{\[}}[56, 62, 68, 74], [152, 174, 196, 218], [248, 286, 324, 362], [344, 398, 452, 506]]

spmd.mesh @mesh = <["x"=2, "y"=2]>

func.func @main(
    %a: tensor<4x4xf32> {check.value = "iota", spmd.sharding = #spmd.sharding<@mesh, [{}, {"x", "y"}]>},
    %b: tensor<4x4xf32> {check.value = "iota", spmd.sharding = #spmd.sharding<@mesh, [{"y", "x"}, {}]>})
    -> tensor<4x4xf32> {
  %c = nn.matmul %a, %b : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
  return %c : tensor<4x4xf32>
}
