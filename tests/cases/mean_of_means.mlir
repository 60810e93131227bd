// RUN: spmd-check %s --target cpu --print collectives,values | FileCheck %s

// The devices hold two rows and one; and then one row and none.

// CHECK:      result0 = 5.5{{$}}
// CHECK-NEXT: result1 = 1.5{{$}}

spmd.mesh @mesh = <["x"=2]>

func.func @main(
    %rows: tensor<3x4xf32> {check.value = "iota", spmd.sharding = #spmd.sharding<@mesh, [{"x"}, {}]>},
    %row: tensor<1x4xf32> {check.value = "iota", spmd.sharding = #spmd.sharding<@mesh, [{"x"}, {}]>})
    -> (tensor<f32>, tensor<f32>) {
  %uneven = nn.reduce mean %rows dims [0, 1] : (tensor<3x4xf32>) -> tensor<f32>
  %empty = nn.reduce mean %row dims [0, 1] : (tensor<1x4xf32>) -> tensor<f32>
  return %uneven, %empty : tensor<f32>, tensor<f32>
}
