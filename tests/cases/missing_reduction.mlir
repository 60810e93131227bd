// RUN: spmd-check %s --target cpu --print collectives --plan '{grad: true, bucket_bytes: 0}' \
// RUN:   | FileCheck %s
// RUN: spmd-check %s --target cpu --steps 3 --plan '{optimizer: {kind: sgd, lr: 0.1}}'

// Each device sees a quarter of the sequence, so the gradients of the scale and
// the bias are reduced. The checker fails if replicas differ in any bit.

// CHECK:     collectives: 3
// CHECK-DAG:   all_reduce sum{"t"} tensor<f32>
// CHECK-DAG:   all_reduce sum{"t"} tensor<16xf32>
// CHECK-DAG:   all_reduce sum{"t"} tensor<16xf32>

spmd.mesh @mesh = <["t"=4]>

func.func @main(
    %x: tensor<2x8x16xf32> {spmd.sharding = #spmd.sharding<@mesh, [{}, {"t"}, {}]>},
    %target: tensor<2x8x16xf32>,
    %scale: tensor<16xf32> {spmd.name = "scale", spmd.role = "parameter"},
    %bias: tensor<16xf32> {spmd.name = "bias", spmd.role = "parameter"}) -> tensor<f32> {
  %y, %mean, %rstd = nn.layer_norm %x scale %scale bias %bias axis 2
      : (tensor<2x8x16xf32>, tensor<16xf32>, tensor<16xf32>)
      -> (tensor<2x8x16xf32>, tensor<2x8xf32>, tensor<2x8xf32>)
  %weighted = nn.mul %y, %target : (tensor<2x8x16xf32>, tensor<2x8x16xf32>) -> tensor<2x8x16xf32>
  %loss = nn.reduce sum %weighted dims [0, 1, 2] : (tensor<2x8x16xf32>) -> tensor<f32>
  return %loss : tensor<f32>
}
