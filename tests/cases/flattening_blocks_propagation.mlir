// RUN: spmd-check %s --target cpu --print collectives,largest | FileCheck %s

// No split of the 32 rows describes a split batch of split sequences.

// CHECK:      collectives: 0
// CHECK-NEXT: largest tensor: 256 elements

spmd.mesh @mesh = <["d"=2, "s"=2]>

func.func @main(
    %x: tensor<4x8x16xf32> {spmd.sharding = #spmd.sharding<@mesh, [{"d"}, {"s"}, {}]>},
    %weight: tensor<16x16xf32> {spmd.sharding = #spmd.sharding<@mesh, [{}, {}]>})
    -> tensor<4x8x16xf32> {
  %rows = nn.reshape %x : (tensor<4x8x16xf32>) -> tensor<32x16xf32>
  %product = nn.matmul %rows, %weight : (tensor<32x16xf32>, tensor<16x16xf32>) -> tensor<32x16xf32>
  %y = nn.reshape %product : (tensor<32x16xf32>) -> tensor<4x8x16xf32>
  return %y : tensor<4x8x16xf32>
}
