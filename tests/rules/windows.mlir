// RUN: spmd-opt %s --allow-unregistered-dialect --spmd-pipeline | FileCheck %s

#split = #spmd.sharding<@mesh, [{"x"}]>
module attributes {spmd.rules = {
    "my.pool" = "x([2 * s + k - padding]) -> y(s)  size k = kernel; fill x = -inf",
    "my.roll" = "x([s - shift]) -> y(s)  wraps x; copies"}} {
  spmd.mesh @mesh = <["x"=4]>

  // CHECK-LABEL: @the_halo_takes_over_the_padding
  // CHECK-NEXT:  %[[HALO:.*]] = spmd.halo {{.*}} of 32 windows 16 from -1 stride 2 span 3 {{.*}}fill = 0xFF800000
  // CHECK-NEXT:  "my.pool"(%[[HALO]]) {kernel = 3 : i64, padding = 0 : i64} : (tensor<9xf32>) -> tensor<4xf32>
  func.func @the_halo_takes_over_the_padding(%x: tensor<32xf32> {spmd.sharding = #split}) -> tensor<16xf32> {
    %y = "my.pool"(%x) {kernel = 3, padding = 1} : (tensor<32xf32>) -> tensor<16xf32>
    return %y : tensor<16xf32>
  }

  // CHECK-LABEL: @an_op_that_copies_is_replaced
  // CHECK-NEXT:  %[[Y:.*]] = spmd.halo {{.*}} from -3 stride 1 span 1 cyclic picks
  // CHECK-NEXT:  return %[[Y]]
  func.func @an_op_that_copies_is_replaced(%x: tensor<32xf32> {spmd.sharding = #split}) -> tensor<32xf32> {
    %y = "my.roll"(%x) {shift = 3} : (tensor<32xf32>) -> tensor<32xf32>
    return %y : tensor<32xf32>
  }
}
