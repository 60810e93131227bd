// RUN: spmd-opt %s --spmd-propagate --spmd-insert-reshards | FileCheck %s
// RUN: spmd-opt %s --spmd-propagate --spmd-insert-reshards --spmd-insert-reshards | FileCheck %s

spmd.mesh @mesh = <["x"=4, "y"=2]>

// CHECK-LABEL: @bias_is_added_after_the_reduction
// CHECK-NEXT: %[[PART:.*]] = nn.matmul {{.*}} [{}, {}], partial = sum{"x"}
// CHECK-NEXT: %[[SUM:.*]] = spmd.reshard %[[PART]] <@mesh, [{}, {}]> {spmd.cause = "the result of nn.matmul is a partial sum, and nn.add needs it reduced"}
// CHECK-NEXT: nn.add %[[SUM]], %arg2
func.func @bias_is_added_after_the_reduction(%a: tensor<2x8xf32> {spmd.sharding = #spmd.sharding<@mesh, [{}, {"x"}]>}, %w: tensor<8x3xf32>, %bias: tensor<3xf32>) -> tensor<2x3xf32> {
  %0 = nn.matmul %a, %w : (tensor<2x8xf32>, tensor<8x3xf32>) -> tensor<2x3xf32>
  %1 = nn.add %0, %bias : (tensor<2x3xf32>, tensor<3xf32>) -> tensor<2x3xf32>
  return %1 : tensor<2x3xf32>
}

// CHECK-LABEL: @partial_sums_are_added_before_they_are_reduced
// CHECK-NOT: spmd.reshard
// CHECK: nn.add {{.*}} partial = sum{"x"}
// CHECK-NEXT: spmd.reshard
// CHECK-NEXT: return %
func.func @partial_sums_are_added_before_they_are_reduced(%a: tensor<8x3xf32> {spmd.sharding = #spmd.sharding<@mesh, [{"x"}, {}]>}, %b: tensor<8x3xf32> {spmd.sharding = #spmd.sharding<@mesh, [{"x"}, {}]>}) -> tensor<3xf32> {
  %0 = nn.reduce sum %a dims [0] : (tensor<8x3xf32>) -> tensor<3xf32>
  %1 = nn.reduce sum %b dims [0] : (tensor<8x3xf32>) -> tensor<3xf32>
  %2 = nn.add %0, %1 : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xf32>
  return %2 : tensor<3xf32>
}

// CHECK-LABEL: @a_partial_value_is_reduced_before_it_grows
// CHECK: spmd.reshard {{.*}} : tensor<3xf32>
// CHECK-NEXT: nn.broadcast
func.func @a_partial_value_is_reduced_before_it_grows(%a: tensor<8x3xf32> {spmd.sharding = #spmd.sharding<@mesh, [{"x"}, {}]>}) -> tensor<9x3xf32> {
  %0 = nn.reduce sum %a dims [0] : (tensor<8x3xf32>) -> tensor<3xf32>
  %1 = nn.broadcast %0 dims [1] : (tensor<3xf32>) -> tensor<9x3xf32>
  return %1 : tensor<9x3xf32>
}

// CHECK-LABEL: @users_share_a_reshard
// CHECK-NEXT: %[[WHOLE:.*]] = spmd.reshard %arg0 <@mesh, [{}]>
// CHECK-NEXT: nn.softmax %[[WHOLE]]
// CHECK: nn.argmax %[[WHOLE]]
func.func @users_share_a_reshard(%a: tensor<8xf32> {spmd.sharding = #spmd.sharding<@mesh, [{"x"}]>}) -> (tensor<8xf32>, tensor<i64>) {
  %0 = nn.softmax %a dim 0 : (tensor<8xf32>) -> tensor<8xf32>
  %1 = nn.argmax %a dim 0 : (tensor<8xf32>) -> tensor<i64>
  return %0, %1 : tensor<8xf32>, tensor<i64>
}

// CHECK-LABEL: @a_product_is_not_repeated_to_save_bytes
// CHECK-NEXT: nn.matmul {{.*}} [{"x"}, {}]
// CHECK-NEXT: spmd.reshard
func.func @a_product_is_not_repeated_to_save_bytes(%a: tensor<8x2xf32> {spmd.sharding = #spmd.sharding<@mesh, [{"x"}, {}]>}, %w: tensor<2x64xf32>) -> (tensor<8x64xf32> {spmd.sharding = #spmd.sharding<@mesh, [{}, {}]>}) {
  %0 = nn.matmul %a, %w : (tensor<8x2xf32>, tensor<2x64xf32>) -> tensor<8x64xf32>
  return %0 : tensor<8x64xf32>
}

// CHECK-LABEL: @a_constant_is_made_again_not_moved
// CHECK-NOT: spmd.reshard
// CHECK: return
func.func @a_constant_is_made_again_not_moved(%a: tensor<8xf32> {spmd.sharding = #spmd.sharding<@mesh, [{"x"}]>}, %b: tensor<8xf32> {spmd.sharding = #spmd.sharding<@mesh, [{"y"}]>}) -> (tensor<8xf32>, tensor<8xf32>) {
  %ramp = nn.iota dim 0 : tensor<8xf32>
  %0 = nn.mul %a, %ramp : (tensor<8xf32>, tensor<8xf32>) -> tensor<8xf32>
  %1 = nn.mul %b, %ramp : (tensor<8xf32>, tensor<8xf32>) -> tensor<8xf32>
  return %0, %1 : tensor<8xf32>, tensor<8xf32>
}

// CHECK-LABEL: @a_reshard_in_a_branch_is_not_used_outside
// CHECK: scf.if
// CHECK-NEXT: spmd.reshard %arg0
// CHECK: }
// CHECK: %[[WHOLE:.*]] = spmd.reshard %arg0
// CHECK-NEXT: nn.softmax %[[WHOLE]]
func.func @a_reshard_in_a_branch_is_not_used_outside(%a: tensor<8xf32> {spmd.sharding = #spmd.sharding<@mesh, [{"x"}]>}, %b: tensor<8xf32>, %p: i1) -> (tensor<8xf32>, tensor<8xf32>) {
  %0 = scf.if %p -> tensor<8xf32> {
    %1 = nn.softmax %a dim 0 : (tensor<8xf32>) -> tensor<8xf32>
    scf.yield %1 : tensor<8xf32>
  } else {
    scf.yield %b : tensor<8xf32>
  }
  %2 = nn.softmax %a dim 0 : (tensor<8xf32>) -> tensor<8xf32>
  return %0, %2 : tensor<8xf32>, tensor<8xf32>
}
