// RUN: spmd-check %s --target cpu --print collectives \
// RUN:   --plan '{grad: true, fsdp: f, regather: true, bucket_bytes: 0}' | FileCheck %s
// RUN: echo '{grad: true, fsdp: f, bucket_bytes: 0, budget: {temporary_bytes_per_device: 48 KiB}}' > %t.yaml
// RUN: spmd-compile %s --plan %t.yaml -o %t.bundle
// RUN: sed 's/fsdp: f/&, regather: false/' %t.yaml > %t.kept.yaml
// RUN: not spmd-compile %s --plan %t.kept.yaml -o %t.bundle 2>&1 | FileCheck %s --check-prefix KEPT

// A whole weight has 16 KiB. Gathering again keeps the step under three of
// them; keeping the gathered weights does not.

// The last weight is still there when the backward pass begins, and the first
// is not needed again, since the input has no gradient.
// CHECK-COUNT-8: all_gather {"f"}
// CHECK:         reduce_scatter sum{"f"}
// CHECK-COUNT-6: all_gather {"f"}
// CHECK-NOT:     all_gather

// KEPT: error: each device needs {{.*}} of temporaries

spmd.mesh @mesh = <["f"=4]>

func.func private @layer(%x: tensor<4x64xf32>, %weight: tensor<64x64xf32>) -> tensor<4x64xf32> {
  %product = nn.matmul %x, %weight : (tensor<4x64xf32>, tensor<64x64xf32>) -> tensor<4x64xf32>
  %y, %rstd = nn.rms_norm %product axis 1 : (tensor<4x64xf32>) -> (tensor<4x64xf32>, tensor<4xf32>)
  return %y : tensor<4x64xf32>
}

func.func @main(
    %h0: tensor<4x64xf32> {spmd.sharding = #spmd.sharding<@mesh, [{"f"}, {}]>},
    %w0: tensor<64x64xf32> {spmd.name = "w0", spmd.role = "parameter"},
    %w1: tensor<64x64xf32> {spmd.name = "w1", spmd.role = "parameter"},
    %w2: tensor<64x64xf32> {spmd.name = "w2", spmd.role = "parameter"},
    %w3: tensor<64x64xf32> {spmd.name = "w3", spmd.role = "parameter"},
    %w4: tensor<64x64xf32> {spmd.name = "w4", spmd.role = "parameter"},
    %w5: tensor<64x64xf32> {spmd.name = "w5", spmd.role = "parameter"},
    %w6: tensor<64x64xf32> {spmd.name = "w6", spmd.role = "parameter"},
    %w7: tensor<64x64xf32> {spmd.name = "w7", spmd.role = "parameter"}) -> tensor<f32> {
  %h1 = func.call @layer(%h0, %w0) : (tensor<4x64xf32>, tensor<64x64xf32>) -> tensor<4x64xf32>
  %h2 = func.call @layer(%h1, %w1) : (tensor<4x64xf32>, tensor<64x64xf32>) -> tensor<4x64xf32>
  %h3 = func.call @layer(%h2, %w2) : (tensor<4x64xf32>, tensor<64x64xf32>) -> tensor<4x64xf32>
  %h4 = func.call @layer(%h3, %w3) : (tensor<4x64xf32>, tensor<64x64xf32>) -> tensor<4x64xf32>
  %h5 = func.call @layer(%h4, %w4) : (tensor<4x64xf32>, tensor<64x64xf32>) -> tensor<4x64xf32>
  %h6 = func.call @layer(%h5, %w5) : (tensor<4x64xf32>, tensor<64x64xf32>) -> tensor<4x64xf32>
  %h7 = func.call @layer(%h6, %w6) : (tensor<4x64xf32>, tensor<64x64xf32>) -> tensor<4x64xf32>
  %h8 = func.call @layer(%h7, %w7) : (tensor<4x64xf32>, tensor<64x64xf32>) -> tensor<4x64xf32>
  %loss = nn.reduce mean %h8 dims [0, 1] : (tensor<4x64xf32>) -> tensor<f32>
  return %loss : tensor<f32>
}
