// RUN: spmd-check %s --target cpu --print collectives,values --steps 8 \
// RUN:   --plan '{grad: true, fsdp: f, regather: false, bucket_bytes: 0}' | FileCheck %s

// The layer runs in some steps and not in others. The interpreter fails if any
// rank takes another path than the rest, and the runtime would hang.

// CHECK-DAG: all_gather {"f"}
// CHECK-DAG: grad.weight{{.*}} = {{[][0, ]+$}}
// CHECK-DAG: grad.weight{{.*}} = {{.*[1-9]}}
// CHECK:     ok: the one-device result on 4 devices

spmd.mesh @mesh = <["f"=4]>

func.func @main(
    %x: tensor<64x4xf32> {spmd.sharding = #spmd.sharding<@mesh, [{"f"}, {}]>},
    %weight: tensor<4x4xf32> {spmd.name = "weight", spmd.role = "parameter"}) -> tensor<f32> {
  %draw = nn.uniform : () -> tensor<f32>
  %rate = nn.constant dense<0.5> : tensor<f32>
  %keep = nn.compare ge %draw, %rate : (tensor<f32>, tensor<f32>) -> tensor<i1>
  %condition = tensor.extract %keep[] : tensor<i1>
  %y = scf.if %condition -> tensor<64x4xf32> {
    %product = nn.matmul %x, %weight : (tensor<64x4xf32>, tensor<4x4xf32>) -> tensor<64x4xf32>
    %layer = nn.tanh %product : (tensor<64x4xf32>) -> tensor<64x4xf32>
    scf.yield %layer : tensor<64x4xf32>
  } else {
    scf.yield %x : tensor<64x4xf32>
  }
  %loss = nn.reduce mean %y dims [0, 1] : (tensor<64x4xf32>) -> tensor<f32>
  return %loss : tensor<f32>
}
