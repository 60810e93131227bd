// RUN: spmd-opt %s --spmd-pipeline | FileCheck %s --implicit-check-not=spmd.all_

spmd.mesh @mesh = <["model"=4]>
!x = tensor<4096x256xf32>
!y = tensor<4096x512xf32>

// To gather the weight would send less, but would leave it whole on every device.
// CHECK-LABEL: @a_tensor_parallel_weight_stays_split
// CHECK: spmd.all_gather {"model"} %arg0
// CHECK: nn.matmul {{.*}} (tensor<4096x256xf32>, tensor<256x128xf32>)
func.func @a_tensor_parallel_weight_stays_split(
    %x: !x {spmd.sharding = #spmd.sharding<@mesh, [{"model"}, {}]>},
    %w: tensor<256x512xf32> {spmd.role = "parameter", spmd.sharding = #spmd.sharding<@mesh, [{}, {"model"}]>})
    -> (!y {spmd.sharding = #spmd.sharding<@mesh, [{}, {"model"}]>}) {
  %y = nn.matmul %x, %w {spmd.sharding = [#spmd.sharding<@mesh, [{?}, {"model", ?}]>]} : (!x, tensor<256x512xf32>) -> !y
  return %y : !y
}

// CHECK-LABEL: @one_that_is_only_stored_apart_is_gathered
// CHECK: spmd.all_gather {"model"} %arg1
// CHECK: nn.matmul {{.*}} (tensor<1024x256xf32>, tensor<256x512xf32>)
func.func @one_that_is_only_stored_apart_is_gathered(
    %x: !x {spmd.sharding = #spmd.sharding<@mesh, [{"model"}, {}]>},
    %w: tensor<256x512xf32> {spmd.role = "parameter", spmd.sharding = #spmd.sharding<@mesh, [{}, {"model"}]>}) -> !y {
  %y = nn.matmul %x, %w : (!x, tensor<256x512xf32>) -> !y
  return %y : !y
}
