// RUN: spmd-check %s --target cpu --print collectives,values | FileCheck %s

// Adding 10 on each device before the reduction would give 65.

// CHECK:      collectives: 1
// CHECK-NEXT:   all_reduce sum{"x"}
// CHECK-NEXT: result0 = 55{{$}}

spmd.mesh @mesh = <["x"=2]>

func.func @main(%x: tensor<10xf32> {check.value = "iota", spmd.sharding = #spmd.sharding<@mesh, [{"x"}]>}) -> tensor<f32> {
  %sum = nn.reduce sum %x dims [0] : (tensor<10xf32>) -> tensor<f32>
  %ten = nn.constant dense<10.0> : tensor<f32>
  %y = nn.add %sum, %ten : (tensor<f32>, tensor<f32>) -> tensor<f32>
  return %y : tensor<f32>
}
