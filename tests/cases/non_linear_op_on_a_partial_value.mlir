// RUN: spmd-check %s --target cpu --print collectives,values | FileCheck %s

// The maximum of each device's own row would be 3, and their sum 4.

// CHECK:      collectives: 1
// CHECK-NEXT:   all_reduce sum{"x"} tensor<2xf32>
// CHECK-NEXT: result0 = 1{{$}}

spmd.mesh @mesh = <["x"=2]>

func.func @main(%x: tensor<2x2xf32> {check.value = dense<[[3.0, 0.0], [-3.0, 1.0]]> : tensor<2x2xf32>,
                                     spmd.sharding = #spmd.sharding<@mesh, [{"x"}, {}]>}) -> tensor<f32> {
  %sum = nn.reduce sum %x dims [0] : (tensor<2x2xf32>) -> tensor<2xf32>
  %max = nn.reduce max %sum dims [0] : (tensor<2xf32>) -> tensor<f32>
  return %max : tensor<f32>
}
