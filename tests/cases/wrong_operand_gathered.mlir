// RUN: spmd-opt %s --nn-prepare --nn-differentiate --spmd-pipeline | FileCheck %s

// The weight is a sixteenth of the activations, so it is what moves.

// CHECK-NOT: spmd.{{all_|reduce_|permute}}
// CHECK:     spmd.all_gather {"f"} {{.*}} : tensor<64x256xf32> -> tensor<256x256xf32>
// CHECK-NOT: spmd.{{all_gather|all_to_all|reduce_|permute}}
// CHECK:     spmd.reduce_scatter sum{"f"} {{.*}} : tensor<256x256xf32> -> tensor<64x256xf32>
// CHECK-NOT: spmd.{{all_gather|all_to_all|reduce_|permute}}

spmd.mesh @mesh = <["f"=4]>

func.func @main(
    %x: tensor<4096x256xf32> {spmd.sharding = #spmd.sharding<@mesh, [{"f"}, {}]>},
    %weight: tensor<256x256xf32> {spmd.name = "weight", spmd.role = "parameter",
                                  spmd.sharding = #spmd.sharding<@mesh, [{"f"}, {}]>}) -> tensor<f32> {
  %product = nn.matmul %x, %weight : (tensor<4096x256xf32>, tensor<256x256xf32>) -> tensor<4096x256xf32>
  %y = nn.tanh %product : (tensor<4096x256xf32>) -> tensor<4096x256xf32>
  %loss = nn.reduce mean %y dims [0, 1] : (tensor<4096x256xf32>) -> tensor<f32>
  return %loss : tensor<f32>
}
