// RUN: spmd-check %s --target cpu --print collectives,values --steps 3 \
// RUN:   --plan '{optimizer: {kind: sgd, lr: 0.5}}' | FileCheck %s

// The devices hold 3, 3, 3 and 1 rows of a weight that is used twice. The
// checker compares all of them with one device's.

// CHECK: loss (step 3) =
// CHECK: weight = [{{(\[[^]]*\], ){9}\[[^]]*\]}}]
// CHECK: ok: the one-device result on 4 devices

spmd.mesh @mesh = <["x"=4]>

func.func @main(
    %weight: tensor<10x4xf32> {spmd.name = "weight", spmd.role = "parameter",
                               spmd.sharding = #spmd.sharding<@mesh, [{"x"}, {}]>},
    %ids: tensor<6xi64> {check.value = dense<[0, 9, 3, 8, 9, 5]> : tensor<6xi64>},
    %labels: tensor<6xi64> {check.value = dense<[9, 2, 7, 0, 6, 9]> : tensor<6xi64>}) -> tensor<f32> {
  %x = nn.embedding %weight, %ids : (tensor<10x4xf32>, tensor<6xi64>) -> tensor<6x4xf32>
  %logits = nn.einsum "td,vd->tv" %x, %weight : (tensor<6x4xf32>, tensor<10x4xf32>) -> tensor<6x10xf32>
  %loss, %lse = nn.cross_entropy mean %logits, %labels
      : (tensor<6x10xf32>, tensor<6xi64>) -> (tensor<f32>, tensor<6xf32>)
  return %loss : tensor<f32>
}
