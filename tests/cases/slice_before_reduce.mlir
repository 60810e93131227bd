// RUN: spmd-check %s --target cpu --print collectives,values --plan '{grad: true}' | FileCheck %s

// The table and the ids are split over the same axis.

// CHECK:      grad.table = {{\[}}[0, 0, 0, 0], [1, 1, 1, 1], [0, 0, 0, 0], [0, 0, 0, 0],
// CHECK-SAME: [0, 0, 0, 0], [0, 0, 0, 0], [1, 1, 1, 1], [0, 0, 0, 0]]

spmd.mesh @mesh = <["t"=2]>

func.func @main(
    %table: tensor<8x4xf32> {spmd.name = "table", spmd.role = "parameter",
                             spmd.sharding = #spmd.sharding<@mesh, [{"t"}, {}]>},
    %ids: tensor<2xi64> {check.value = dense<[1, 6]> : tensor<2xi64>,
                         spmd.sharding = #spmd.sharding<@mesh, [{"t"}]>}) -> tensor<f32> {
  %rows = nn.embedding %table, %ids : (tensor<8x4xf32>, tensor<2xi64>) -> tensor<2x4xf32>
  %loss = nn.reduce sum %rows dims [0, 1] : (tensor<2x4xf32>) -> tensor<f32>
  return %loss : tensor<f32>
}
