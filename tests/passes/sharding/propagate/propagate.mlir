// RUN: spmd-opt %s --spmd-propagate | FileCheck %s

spmd.mesh @mesh = <["x"=4, "y"=2]>

// CHECK-LABEL: @forward_and_to_the_other_operand
// CHECK-SAME: %arg1: tensor<8x16xf32> {spmd.sharding = #spmd.sharding<@mesh, [{"y", ?}, {?}]>}
// CHECK-SAME: -> (tensor<4x16xf32> {spmd.sharding = #spmd.sharding<@mesh, [{"x", ?}, {?}]>})
func.func @forward_and_to_the_other_operand(%a: tensor<4x8xf32> {spmd.sharding = #spmd.sharding<@mesh, [{"x"}, {"y"}]>}, %b: tensor<8x16xf32>) -> tensor<4x16xf32> {
  %0 = nn.matmul %a, %b : (tensor<4x8xf32>, tensor<8x16xf32>) -> tensor<4x16xf32>
  return %0 : tensor<4x16xf32>
}

// CHECK-LABEL: @backward_from_a_result
// CHECK-SAME: %arg0: tensor<4x8xf32> {spmd.sharding = #spmd.sharding<@mesh, [{"y", ?}, {"x", ?}]>}
func.func @backward_from_a_result(%a: tensor<4x8xf32>) -> (tensor<8x4xf32> {spmd.sharding = #spmd.sharding<@mesh, [{"x"}, {"y"}]>}) {
  %0 = nn.transpose %a [1, 0] : (tensor<4x8xf32>) -> tensor<8x4xf32>
  return %0 : tensor<8x4xf32>
}

// CHECK-LABEL: @only_open_dimensions_grow
// CHECK: spmd.constraint %arg0 <@mesh, [{"x", "y", ?}]>
// CHECK: spmd.constraint %arg0 <@mesh, [{"x"}]>
func.func @only_open_dimensions_grow(%a: tensor<16xf32> {spmd.sharding = #spmd.sharding<@mesh, [{"x", "y"}]>}) -> (tensor<16xf32>, tensor<16xf32>) {
  %0 = spmd.constraint %a <@mesh, [{"x", ?}]> : tensor<16xf32>
  %1 = spmd.constraint %a <@mesh, [{"x"}]> : tensor<16xf32>
  return %0, %1 : tensor<16xf32>, tensor<16xf32>
}

// CHECK-LABEL: @the_lower_priority_number_wins
// CHECK: nn.add {{.*}} [#spmd.sharding<@mesh, [{?}, {"x", ?}]>]
func.func @the_lower_priority_number_wins(%a: tensor<8x8xf32> {spmd.sharding = #spmd.sharding<@mesh, [{"x"}p1, {?}]>}, %b: tensor<8x8xf32> {spmd.sharding = #spmd.sharding<@mesh, [{?}, {"x"}]>}) -> tensor<8x8xf32> {
  %0 = nn.add %a, %b : (tensor<8x8xf32>, tensor<8x8xf32>) -> tensor<8x8xf32>
  return %0 : tensor<8x8xf32>
}

// CHECK-LABEL: @the_cheaper_split_wins_whichever_comes_first
// CHECK: nn.relu %arg1 {spmd.sharding = [#spmd.sharding<@mesh, [{"x", ?}, {?}]>]}
// CHECK: nn.relu %1 {spmd.sharding = [#spmd.sharding<@mesh, [{"x", ?}, {?}]>]}
func.func @the_cheaper_split_wins_whichever_comes_first(%w: tensor<64x64xf32> {spmd.sharding = #spmd.sharding<@mesh, [{"x"}, {}]>}, %a: tensor<4096x64xf32> {spmd.sharding = #spmd.sharding<@mesh, [{"x"}, {}]>}) -> tensor<4096x64xf32> {
  %0 = nn.relu %a : (tensor<4096x64xf32>) -> tensor<4096x64xf32>
  %1 = nn.matmul %0, %w : (tensor<4096x64xf32>, tensor<64x64xf32>) -> tensor<4096x64xf32>
  %2 = nn.relu %1 : (tensor<4096x64xf32>) -> tensor<4096x64xf32>
  return %2 : tensor<4096x64xf32>
}

// The result's split would reach %down, but the hidden dimension is split there already.
// CHECK-LABEL: @a_rival_counts_where_it_has_only_spread
// CHECK-SAME: %arg2: tensor<256x16xf32> {spmd.sharding = #spmd.sharding<@mesh, [{"x", ?}, {?}]>}
func.func @a_rival_counts_where_it_has_only_spread(%a: tensor<8x16xf32>, %up: tensor<16x256xf32> {spmd.sharding = #spmd.sharding<@mesh, [{}, {"x"}]>}, %down: tensor<256x16xf32>) -> (tensor<8x16xf32> {spmd.sharding = #spmd.sharding<@mesh, [{}, {"x"}]>}) {
  %0 = nn.matmul %a, %up : (tensor<8x16xf32>, tensor<16x256xf32>) -> tensor<8x256xf32>
  %1 = nn.matmul %0, %down : (tensor<8x256xf32>, tensor<256x16xf32>) -> tensor<8x16xf32>
  return %1 : tensor<8x16xf32>
}

// CHECK-LABEL: @a_reshape_cuts_an_axis_and_joins_it_again
// CHECK: nn.reshape {{.*}} [{"x":(1)2, ?}, {"x":(2)2, ?}]
// CHECK: nn.reshape {{.*}} [{"x", ?}]
func.func @a_reshape_cuts_an_axis_and_joins_it_again(%a: tensor<12xf32> {spmd.sharding = #spmd.sharding<@mesh, [{"x"}]>}) -> tensor<12xf32> {
  %0 = nn.reshape %a : (tensor<12xf32>) -> tensor<2x6xf32>
  %1 = nn.reshape %0 : (tensor<2x6xf32>) -> tensor<12xf32>
  return %1 : tensor<12xf32>
}

// CHECK-LABEL: @an_uneven_split_stops_at_a_merged_dimension
// CHECK: nn.reshape %arg0 :
func.func @an_uneven_split_stops_at_a_merged_dimension(%a: tensor<5x17xf32> {spmd.sharding = #spmd.sharding<@mesh, [{"y"}, {}]>}) -> tensor<85xf32> {
  %0 = nn.reshape %a : (tensor<5x17xf32>) -> tensor<85xf32>
  return %0 : tensor<85xf32>
}

// CHECK-LABEL: @a_broadcast_dimension_is_not_split
// CHECK-SAME: %arg1: tensor<1x8xf32> {spmd.sharding = #spmd.sharding<@mesh, [{?}, {"y", ?}]>}
func.func @a_broadcast_dimension_is_not_split(%a: tensor<4x8xf32> {spmd.sharding = #spmd.sharding<@mesh, [{"x"}, {"y"}]>}, %b: tensor<1x8xf32>) -> tensor<4x8xf32> {
  %0 = nn.add %a, %b : (tensor<4x8xf32>, tensor<1x8xf32>) -> tensor<4x8xf32>
  return %0 : tensor<4x8xf32>
}

// CHECK-LABEL: @a_constant_does_not_tie_its_users
// CHECK: nn.mul %arg1, %0 :
func.func @a_constant_does_not_tie_its_users(%a: tensor<8xf32> {spmd.sharding = #spmd.sharding<@mesh, [{"x"}]>}, %b: tensor<8xf32>) -> (tensor<8xf32>, tensor<8xf32>) {
  %two = nn.constant dense<2.0> : tensor<8xf32>
  %0 = nn.mul %a, %two : (tensor<8xf32>, tensor<8xf32>) -> tensor<8xf32>
  %1 = nn.mul %b, %two : (tensor<8xf32>, tensor<8xf32>) -> tensor<8xf32>
  return %0, %1 : tensor<8xf32>, tensor<8xf32>
}

// CHECK-LABEL: @through_a_loop
// CHECK-SAME: %arg0: tensor<8xf32> {spmd.sharding = #spmd.sharding<@mesh, [{"x", ?}]>}
// CHECK: } {spmd.region_shardings = {{.*}}[{"x", ?}]{{.*}}, spmd.sharding = [#spmd.sharding<@mesh, [{"x", ?}]>]}
func.func @through_a_loop(%start: tensor<8xf32>, %step: tensor<8xf32> {spmd.sharding = #spmd.sharding<@mesh, [{"x"}]>}, %n: index) -> tensor<8xf32> {
  %0 = scf.for %i = %n to %n step %n iter_args(%sum = %start) -> tensor<8xf32> {
    %1 = nn.add %sum, %step : (tensor<8xf32>, tensor<8xf32>) -> tensor<8xf32>
    scf.yield %1 : tensor<8xf32>
  }
  return %0 : tensor<8xf32>
}

// CHECK: func.func private @callee(%arg0: tensor<8xf32> {spmd.sharding = #spmd.sharding<@mesh, [{"x", ?}]>})
// CHECK: func.func private @callee_0(%arg0: tensor<8xf32> {spmd.sharding = #spmd.sharding<@mesh, [{"y", ?}]>})
func.func private @callee(%a: tensor<8xf32>) -> tensor<8xf32> {
  %0 = nn.exp %a : (tensor<8xf32>) -> tensor<8xf32>
  return %0 : tensor<8xf32>
}

// CHECK-LABEL: @each_call_has_its_own_shardings
// CHECK-SAME: -> (tensor<8xf32> {spmd.sharding = #spmd.sharding<@mesh, [{"x", ?}]>}, tensor<8xf32> {spmd.sharding = #spmd.sharding<@mesh, [{"y", ?}]>})
func.func @each_call_has_its_own_shardings(%a: tensor<8xf32> {spmd.sharding = #spmd.sharding<@mesh, [{"x"}]>}, %b: tensor<8xf32> {spmd.sharding = #spmd.sharding<@mesh, [{"y"}]>}) -> (tensor<8xf32>, tensor<8xf32>) {
  %0 = call @callee(%a) : (tensor<8xf32>) -> tensor<8xf32>
  %1 = call @callee(%b) : (tensor<8xf32>) -> tensor<8xf32>
  return %0, %1 : tensor<8xf32>, tensor<8xf32>
}

// CHECK-LABEL: @fsdp_puts_the_axes_that_a_parameter_lacks_on_one_dimension
// CHECK-SAME: %arg0: tensor<4x8xf32> {{[^%]*}}[{?}, {"x", "y", ?}]>
// CHECK-SAME: %arg1: tensor<4x8xf32> {{[^%]*}}[{"x", ?}, {"y"}]>
func.func @fsdp_puts_the_axes_that_a_parameter_lacks_on_one_dimension(%a: tensor<4x8xf32> {spmd.role = "parameter"},
    %b: tensor<4x8xf32> {spmd.role = "parameter", spmd.sharding = #spmd.sharding<@mesh, [{?}, {"y"}]>})
    attributes {spmd.fsdp = ["x", "y"]} {
  return
}

// CHECK-LABEL: @fsdp_splits_a_parameter_where_it_divides_and_no_activation
// CHECK-SAME: %arg0: tensor<4x6xf32>,
// CHECK-SAME: %arg1: tensor<6x8xf32> {spmd.role = "parameter", spmd.sharding = #spmd.sharding<@mesh, [{?}, {"x", ?}]>}
// CHECK: nn.matmul %arg0, %arg1 :
func.func @fsdp_splits_a_parameter_where_it_divides_and_no_activation(%a: tensor<4x6xf32>, %w: tensor<6x8xf32> {spmd.role = "parameter"}) -> tensor<4x8xf32>
    attributes {spmd.fsdp = "x"} {
  %0 = nn.matmul %a, %w : (tensor<4x6xf32>, tensor<6x8xf32>) -> tensor<4x8xf32>
  return %0 : tensor<4x8xf32>
}

// CHECK-LABEL: @shard_optimizer_splits_the_update_and_the_state_but_not_the_parameter
// CHECK-SAME: %arg0: tensor<8x4xf32> {{[^%]*}}[{}, {"y"}]>
// CHECK-SAME: %arg1: tensor<8x4xf32> {{[^%]*}}[{"x"}, {"y"}]>
// CHECK: nn.exp %arg0 {{.*}}[{?}, {"y", ?}]
// CHECK: nn.add {{.*}}[{"x", ?}, {"y", ?}]
// CHECK: nn.sub {{.*}}[{"x", ?}, {"y", ?}]
func.func @shard_optimizer_splits_the_update_and_the_state_but_not_the_parameter(
    %w: tensor<8x4xf32> {spmd.role = "parameter", spmd.sharding = #spmd.sharding<@mesh, [{}, {"y"}]>},
    %m: tensor<8x4xf32> {spmd.role = "state", spmd.like = 0}, %a: tensor<8x8xf32>)
    -> (tensor<8x4xf32> {spmd.updates = 0}, tensor<8x4xf32> {spmd.updates = 1})
    attributes {spmd.shard_optimizer = "x"} {
  %e = nn.exp %w : (tensor<8x4xf32>) -> tensor<8x4xf32>
  %g = nn.matmul %a, %e : (tensor<8x8xf32>, tensor<8x4xf32>) -> tensor<8x4xf32>
  %next = nn.add %m, %g : (tensor<8x4xf32>, tensor<8x4xf32>) -> tensor<8x4xf32>
  %moved = nn.sub %w, %next : (tensor<8x4xf32>, tensor<8x4xf32>) -> tensor<8x4xf32>
  return %moved, %next : tensor<8x4xf32>, tensor<8x4xf32>
}
