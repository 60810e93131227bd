// RUN: spmd-opt %s --spmd-propagate --spmd-insert-reshards | FileCheck %s

spmd.mesh @mesh = <["x"=4, "y"=2]>

#rows = #spmd.sharding<@mesh, [{"x"}, {}]>
#experts = #spmd.sharding<@mesh, [{"x"}, {}, {}]>
!tokens = tensor<4096x4xf32>
!slots = tensor<4096x2x4xf32>
!weights = tensor<8x4x4xf32>
!ids = tensor<4096x2xi64>

// The weights are far smaller than the tokens, but the annotation is the user's wish.
// CHECK-LABEL: @one_axis_splits_tokens_and_experts
// CHECK-SAME:  %arg2: tensor<8x4x4xf32> {spmd.sharding = #spmd.sharding<@mesh, [{"x"}, {}, {}]>}
// CHECK-NOT:   spmd.reshard
// CHECK:       nn.routed_einsum {{.*}}[#spmd.sharding<@mesh, [{"x"}, {}, {}]>]
// CHECK-NEXT:  nn.routed_einsum {{.*}}[#spmd.sharding<@mesh, [{"x"}, {}]>]
// CHECK-NEXT:  return
func.func @one_axis_splits_tokens_and_experts(%x: !tokens {spmd.sharding = #rows},
    %up: !weights {spmd.sharding = #experts}, %down: !weights, %ids: !ids) -> !tokens {
  %h = nn.routed_einsum "th,eih->tki" %x, %up by "tk->e" %ids : (!tokens, !weights, !ids) -> !slots
  %y = nn.routed_einsum "tki,ehi->th" %h, %down by "tk->e" %ids : (!slots, !weights, !ids) -> !tokens
  return %y : !tokens
}

// CHECK-LABEL: @an_axis_of_their_own_leaves_only_the_sum_partial
// CHECK:       nn.routed_einsum {{.*}}[#spmd.sharding<@mesh, [{}, {}, {}]>]
// CHECK-NEXT:  nn.routed_einsum {{.*}}[#spmd.sharding<@mesh, [{}, {}], partial = sum{"x"}>]
func.func @an_axis_of_their_own_leaves_only_the_sum_partial(%x: !tokens,
    %w: !weights {spmd.sharding = #experts}, %ids: !ids) -> !tokens {
  %h = nn.routed_einsum "th,eih->tki" %x, %w by "tk->e" %ids : (!tokens, !weights, !ids) -> !slots
  %y = nn.routed_einsum "tki,ehi->th" %h, %w by "tk->e" %ids : (!slots, !weights, !ids) -> !tokens
  return %y : !tokens
}

// CHECK-LABEL: @a_gradient_is_partial_only_over_the_other_axes
// CHECK:       nn.routed_einsum {{.*}}[#spmd.sharding<@mesh, [{"x"}, {}, {}], partial = sum{"y"}>]
func.func @a_gradient_is_partial_only_over_the_other_axes(
    %x: !tokens {spmd.sharding = #spmd.sharding<@mesh, [{"y", "x"}, {}]>}, %dh: !slots, %ids: !ids)
    -> (!weights {spmd.sharding = #experts}) {
  %dw = nn.routed_einsum "th,tki->eih" %x, %dh by "tk->e" %ids : (!tokens, !slots, !ids) -> !weights
  return %dw : !weights
}

// CHECK-LABEL: @fsdp_leaves_the_experts_whole
// CHECK-SAME:  %arg1: tensor<8x4x4xf32> {{.*}}#spmd.sharding<@mesh, [{}, {"x"}, {}]>}
func.func @fsdp_leaves_the_experts_whole(%x: tensor<4096x4xbf16> {spmd.sharding = #rows},
    %w: !weights {spmd.role = "parameter"}, %ids: !ids) -> tensor<4096x4xbf16> attributes {spmd.fsdp = "x"} {
  %narrow = nn.cast %w : (!weights) -> tensor<8x4x4xbf16>
  %y = nn.routed_einsum "th,eih->ti" %x, %narrow by "tk->e" %ids
      : (tensor<4096x4xbf16>, tensor<8x4x4xbf16>, !ids) -> tensor<4096x4xbf16>
  return %y : tensor<4096x4xbf16>
}
