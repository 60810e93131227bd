// RUN: spmd-check %s --target cpu --print collectives,largest \
// RUN:   --plan '{grad: true, microbatches: 4, bucket_bytes: 0}' | FileCheck %s

// The loss and the gradient are each reduced once. The largest tensor is a
// device's 16 rows of input: it holds the wider products of only 4 at a time.

// CHECK:     collectives: 2
// CHECK-DAG:   all_reduce sum{"d"} tensor<f32>
// CHECK-DAG:   all_reduce sum{"d"} tensor<3x8xf32>
// CHECK:     largest tensor: 48 elements

spmd.mesh @mesh = <["d"=4]>

func.func @main(
    %x: tensor<64x3xf32> {spmd.sharding = #spmd.sharding<@mesh, [{"d"}, {}]>},
    %weight: tensor<3x8xf32> {spmd.name = "weight", spmd.role = "parameter"}) -> tensor<f32> {
  %product = nn.matmul %x, %weight : (tensor<64x3xf32>, tensor<3x8xf32>) -> tensor<64x8xf32>
  %y = nn.tanh %product : (tensor<64x8xf32>) -> tensor<64x8xf32>
  %loss = nn.reduce mean %y dims [0, 1] : (tensor<64x8xf32>) -> tensor<f32>
  return %loss : tensor<f32>
}
