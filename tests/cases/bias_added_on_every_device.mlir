// RUN: spmd-check %s --target cpu --print collectives,values | FileCheck %s
// RUN: spmd-check %s --target cpu --print collectives,values --plan '{grad: true}' | FileCheck %s --check-prefix GRAD

// The bias is added once, and its gradient is not multiplied by the mesh.

// CHECK: total = 54{{$}}
// CHECK: y = {{\[}}[9, 9, 9], [9, 9, 9]]

// GRAD: loss = 54{{$}}
// GRAD: grad.bias = [2, 2, 2]

spmd.mesh @mesh = <["x"=4]>

func.func @main(
    %x: tensor<2x8xf32> {check.value = 1.0, spmd.sharding = #spmd.sharding<@mesh, [{}, {"x"}]>},
    %weight: tensor<8x3xf32> {spmd.name = "weight", spmd.role = "parameter", check.value = 1.0,
                              spmd.sharding = #spmd.sharding<@mesh, [{"x"}, {}]>},
    %bias: tensor<3xf32> {spmd.name = "bias", spmd.role = "parameter", check.value = 1.0})
    -> (tensor<f32> {spmd.name = "total"}, tensor<2x3xf32> {spmd.name = "y"}) {
  %product = nn.matmul %x, %weight : (tensor<2x8xf32>, tensor<8x3xf32>) -> tensor<2x3xf32>
  %y = nn.add %product, %bias : (tensor<2x3xf32>, tensor<3xf32>) -> tensor<2x3xf32>
  %total = nn.reduce sum %y dims [0, 1] : (tensor<2x3xf32>) -> tensor<f32>
  return %total, %y : tensor<f32>, tensor<2x3xf32>
}
