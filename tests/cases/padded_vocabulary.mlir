// RUN: spmd-check %s --target cpu --print collectives,values | FileCheck %s --implicit-check-not all_gather

// The loss is ln 7. Counting the padding as a class would give ln 8, 2.079.

// CHECK: result0 = 1.94591{{$}}

spmd.mesh @mesh = <["t"=2]>

func.func @main(
    %logits: tensor<3x7xf32> {check.value = 0.0, spmd.sharding = #spmd.sharding<@mesh, [{}, {"t"}]>},
    %labels: tensor<3xi64> {check.value = dense<[0, 4, 6]> : tensor<3xi64>}) -> tensor<f32> {
  %loss, %lse = nn.cross_entropy mean %logits, %labels
      : (tensor<3x7xf32>, tensor<3xi64>) -> (tensor<f32>, tensor<3xf32>)
  return %loss : tensor<f32>
}
