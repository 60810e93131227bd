// RUN: spmd-opt %s --spmd-pipeline --nn-route | FileCheck %s --implicit-check-not=spmd.all_ \
// RUN:   --implicit-check-not=spmd.ragged --implicit-check-not=spmd.reduce --implicit-check-not=nn.routed

spmd.mesh @mesh = <["x"=4]>

#rows = #spmd.sharding<@mesh, [{"x"}, {}]>
#experts = #spmd.sharding<@mesh, [{"x"}, {}, {}]>
!tokens = tensor<16x6xf32>
!slots = tensor<16x2x6xf32>
!weights = tensor<4x6x6xf32>
!ids = tensor<16x2xi64>

// A token's two experts differ, so a device's one expert gets at most 16 rows.
// CHECK-LABEL: @tokens_travel_once_each_way
// CHECK: spmd.all_to_all {{.*}} tensor<4x1xi32>
// CHECK: spmd.ragged_all_to_all {{.*}} balanced 8 {{.*}} tensor<8x6xf32>, {{.*}} -> tensor<16x6xf32>
// CHECK: nn.grouped_matmul {{.*}} balanced 8
// CHECK: nn.silu {{.*}} tensor<16x1x6xf32>
// CHECK: spmd.ragged_all_to_all {{.*}} -> tensor<16x1xf32>
// CHECK: nn.grouped_matmul
// CHECK: spmd.ragged_all_to_all {{.*}} back {{.*}} -> tensor<8x6xf32>
func.func @tokens_travel_once_each_way(%x: !tokens {spmd.sharding = #rows}, %scores: tensor<16x4xf32>,
    %w: !weights {spmd.sharding = #experts}) -> !tokens {
  %top, %ids = nn.top_k %scores dim 1 : (tensor<16x4xf32>) -> (tensor<16x2xf32>, !ids)
  %h = nn.routed_einsum "th,eih->tki" %x, %w by "tk->e" %ids : (!tokens, !weights, !ids) -> !slots
  %a = nn.silu %h : (!slots) -> !slots
  %spread = nn.broadcast %top dims [0, 1] : (tensor<16x2xf32>) -> !slots
  %b = nn.mul %a, %spread : (!slots, !slots) -> !slots
  %y = nn.routed_einsum "tki,ehi->th" %b, %w by "tk->e" %ids : (!slots, !weights, !ids) -> !tokens
  return %y : !tokens
}

// CHECK-LABEL: @with_as_many_slots_as_devices_a_gather_is_no_dearer
// CHECK: spmd.all_gather {{.*}} -> tensor<64xi32>
// CHECK: spmd.all_gather {{.*}} -> tensor<16x6xf32>
// CHECK: nn.grouped_matmul {{.*}} balanced 16 : (tensor<64x6xf32>
// CHECK: spmd.reduce_scatter {{.*}} -> tensor<4x6xf32>
func.func @with_as_many_slots_as_devices_a_gather_is_no_dearer(%x: !tokens {spmd.sharding = #rows},
    %w: !weights {spmd.sharding = #experts}, %ids: tensor<16x4xi64>) -> !tokens {
  %y = nn.routed_einsum "th,eih->ti" %x, %w by "tk->e" %ids : (!tokens, !weights, tensor<16x4xi64>) -> !tokens
  return %y : !tokens
}

// CHECK-LABEL: @an_op_across_slots_gets_the_rows_back
// CHECK: nn.grouped_matmul
// CHECK: spmd.all_reduce {{.*}} tensor<16x2x6xf32>
// CHECK: nn.softmax
func.func @an_op_across_slots_gets_the_rows_back(%x: !tokens, %w: !weights {spmd.sharding = #experts}, %ids: !ids) -> !slots {
  %h = nn.routed_einsum "th,eih->tki" %x, %w by "tk->e" %ids : (!tokens, !weights, !ids) -> !slots
  %y = nn.softmax %h dim 1 : (!slots) -> !slots
  return %y : !slots
}

// Every device has a term of %partial, so the one with the row cannot multiply for all.
// CHECK-LABEL: @an_operand_that_varies_is_not_sent_after_the_rows
// CHECK: spmd.all_reduce {{.*}} tensor<16x2x6xf32>
// CHECK: nn.mul {{.*}} -> tensor<16x2x6xf32>
func.func @an_operand_that_varies_is_not_sent_after_the_rows(%x: !tokens, %w: !weights {spmd.sharding = #experts},
    %ids: !ids, %partial: !slots {spmd.sharding = #spmd.sharding<@mesh, [{}, {}, {}], partial = sum{"x"}>})
    -> (!slots {spmd.sharding = #spmd.sharding<@mesh, [{}, {}, {}], partial = sum{"x"}>}) {
  %h = nn.routed_einsum "th,eih->tki" %x, %w by "tk->e" %ids : (!tokens, !weights, !ids) -> !slots
  %y = nn.mul %h, %partial : (!slots, !slots) -> !slots
  return %y : !slots
}
