// RUN: spmd-opt %s --spmd-propagate --spmd-insert-reshards | FileCheck %s

spmd.mesh @mesh = <["x"=4]>

#split = #spmd.sharding<@mesh, [{}, {"x"}, {}]>
#whole = #spmd.sharding<@mesh, [{}, {}, {}]>
!four = tensor<4x64x8xf32>
!two = tensor<2x64x8xf32>
!one = tensor<1x64x8xf32>

// CHECK-LABEL: @enough_heads_take_the_axis
// CHECK: nn.attention {{.*}}[#spmd.sharding<@mesh, [{"x"}, {}, {}]>
func.func @enough_heads_take_the_axis(%q: !four {spmd.sharding = #split}, %k: !four {spmd.sharding = #split},
    %v: !four {spmd.sharding = #split}) -> !four {
  %y:2 = nn.attention %q, %k, %v {causal} : (!four, !four, !four) -> (!four, tensor<4x64xf32>)
  return %y#0 : !four
}

// CHECK-LABEL: @too_few_heads_take_a_part_of_it
// CHECK: nn.attention {{.*}}[#spmd.sharding<@mesh, [{"x":(2)2}, {"x":(1)2}, {}]>
func.func @too_few_heads_take_a_part_of_it(%q: !two {spmd.sharding = #split}, %k: !two {spmd.sharding = #split},
    %v: !two {spmd.sharding = #split}) -> !two {
  %y:2 = nn.attention %q, %k, %v {causal} : (!two, !two, !two) -> (!two, tensor<2x64xf32>)
  return %y#0 : !two
}

// CHECK-LABEL: @one_key_head_goes_round_a_ring
// CHECK-NEXT: nn.attention %arg0, %arg1, %arg1
func.func @one_key_head_goes_round_a_ring(%q: !four {spmd.sharding = #split}, %k: !one {spmd.sharding = #split}) -> !four {
  %y:2 = nn.attention %q, %k, %k {causal} : (!four, !one, !one) -> (!four, tensor<4x64xf32>)
  return %y#0 : !four
}

// CHECK-LABEL: @a_short_window_is_cheaper_than_the_all_to_all
// CHECK-NEXT: nn.attention %arg0, %arg0, %arg0
func.func @a_short_window_is_cheaper_than_the_all_to_all(%q: !four {spmd.sharding = #split}) -> !four {
  %y:2 = nn.attention %q, %q, %q {causal, window = 4} : (!four, !four, !four) -> (!four, tensor<4x64xf32>)
  return %y#0 : !four
}

// CHECK-LABEL: @keys_that_are_whole_already_stay
// CHECK-NEXT: nn.attention %arg0, %arg1, %arg1
func.func @keys_that_are_whole_already_stay(%q: !four {spmd.sharding = #split}, %k: !four {spmd.sharding = #whole}) -> !four {
  %y:2 = nn.attention %q, %k, %k {causal} : (!four, !four, !four) -> (!four, tensor<4x64xf32>)
  return %y#0 : !four
}
