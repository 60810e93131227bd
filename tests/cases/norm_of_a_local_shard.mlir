// RUN: spmd-check %s --target cpu --print collectives,values \
// RUN:   --plan '{optimizer: {kind: sgd, lr: 1}, clip_norm: 6.5}' | FileCheck %s

// The gradients are [3, 4], split, and [12], replicated: each counts once, and
// clipping halves them on every device.

// CHECK-DAG: metrics.grad_norm = 13{{$}}
// CHECK-DAG: split = [-1.5, -2]
// CHECK-DAG: replicated = [-6]

spmd.mesh @mesh = <["x"=2, "y"=2]>

func.func @main(
    %split: tensor<2xf32> {spmd.name = "split", spmd.role = "parameter", check.value = 0.0,
                           spmd.sharding = #spmd.sharding<@mesh, [{"x"}]>},
    %replicated: tensor<1xf32> {spmd.name = "replicated", spmd.role = "parameter", check.value = 0.0,
                                spmd.sharding = #spmd.sharding<@mesh, [{}]>},
    %a: tensor<2xf32> {check.value = dense<[3.0, 4.0]> : tensor<2xf32>},
    %b: tensor<1xf32> {check.value = 12.0}) -> tensor<f32> {
  %first = nn.einsum "i,i->" %split, %a : (tensor<2xf32>, tensor<2xf32>) -> tensor<f32>
  %second = nn.einsum "i,i->" %replicated, %b : (tensor<1xf32>, tensor<1xf32>) -> tensor<f32>
  %loss = nn.add %first, %second : (tensor<f32>, tensor<f32>) -> tensor<f32>
  return %loss : tensor<f32>
}
