// RUN: spmd-check %s --target cpu --print collectives,values --plan '{mesh: {x: 2}}' | FileCheck %s
// RUN: spmd-check %s --target cpu --print collectives,values --plan '{mesh: {x: 4}}' | FileCheck %s
// RUN: spmd-check %s --target cpu --print collectives,values --plan '{mesh: {x: 4}, grad: true}' \
// RUN:   | FileCheck %s --implicit-check-not nan

// The logits [0, ln(e^l - 1)] give label 0 the loss l: here 1, 1, 1, 1 and 6,
// and three ignored tokens. The mean of two devices' means would be 3.5, and
// the last of four devices has no token to count.

// CHECK: loss = 2{{$}}

spmd.mesh @mesh = <["x"=2]>

func.func @main(
    %logits: tensor<8x2xf32> {
      spmd.name = "logits", spmd.role = "parameter", spmd.sharding = #spmd.sharding<@mesh, [{"x"}, {}]>,
      check.value = dense<[[0.0, 0.5413249], [0.0, 0.5413249], [0.0, 0.5413249], [0.0, 0.5413249],
                           [0.0, 5.9975182], [1.0, 2.0], [3.0, -4.0], [5.0, 6.0]]> : tensor<8x2xf32>},
    %labels: tensor<8xi64> {check.value = dense<[0, 0, 0, 0, 0, -100, -100, -100]> : tensor<8xi64>})
    -> (tensor<f32> {spmd.name = "loss"}) {
  %loss, %lse = nn.cross_entropy mean %logits, %labels
      : (tensor<8x2xf32>, tensor<8xi64>) -> (tensor<f32>, tensor<8xf32>)
  return %loss : tensor<f32>
}
