// RUN: spmd-opt %s --split-input-file --cse --nn-prepare=seed=7 | FileCheck %s

// CHECK-LABEL: @ids_are_checked_but_positions_are_known
// CHECK:     nn.check %{{.*}}, "a token id is out of range: 'wte' has 10 rows"
// CHECK-NOT: nn.check
func.func @ids_are_checked_but_positions_are_known(%table: tensor<10x4xf32> {spmd.name = "wte"},
    %ids: tensor<10xi32>) -> (tensor<10x4xf32>, tensor<10x4xf32>) {
  %0 = nn.embedding %table, %ids : (tensor<10x4xf32>, tensor<10xi32>) -> tensor<10x4xf32>
  %1 = nn.iota dim 0 : tensor<10xi64>
  %2 = nn.embedding %table, %1 : (tensor<10x4xf32>, tensor<10xi64>) -> tensor<10x4xf32>
  return %0, %2 : tensor<10x4xf32>, tensor<10x4xf32>
}

// CHECK-LABEL: @too_many_positions
// CHECK: nn.check
func.func @too_many_positions(%table: tensor<10x4xf32>) -> tensor<11x4xf32> {
  %0 = nn.iota dim 0 : tensor<11xi64>
  %1 = nn.embedding %table, %0 : (tensor<10x4xf32>, tensor<11xi64>) -> tensor<11x4xf32>
  return %1 : tensor<11x4xf32>
}

// CHECK-LABEL: @mean_is_a_sum_over_a_count
// CHECK:      nn.check %{{.*}}, "a label is out of range: there are 7 classes, and the label to ignore is -100"
// CHECK:      %[[COUNT:.*]] = nn.reduce sum
// CHECK-NEXT: %[[SUM:.*]], %{{.*}} = nn.cross_entropy sum {{.*}} -> (tensor<f32>,
// CHECK-NEXT: %[[MEAN:.*]] = nn.div %[[SUM]], %[[COUNT]]
// CHECK-NEXT: nn.cast %[[MEAN]]
func.func @mean_is_a_sum_over_a_count(%logits: tensor<4x7xf16>, %labels: tensor<4xi64>) -> tensor<f16> {
  %0:2 = nn.cross_entropy mean %logits, %labels : (tensor<4x7xf16>, tensor<4xi64>) -> (tensor<f16>, tensor<4xf32>)
  return %0#0 : tensor<f16>
}

// -----

// CHECK-LABEL: @each_call_draws_its_own_mask
// CHECK-SAME: {spmd.init = 7 : i64, spmd.name = "rng.seed", spmd.role = "state"}
// CHECK-SAME: {spmd.init = 0 : i64, spmd.name = "rng.step", spmd.role = "state"}
// CHECK-SAME: tensor<i64> {spmd.updates = 2 : i64}
// CHECK: nn.dropout %arg0 key %[[KEY:.*]] {p = 5.000000e-01 : f64, stream = 1 : i64}
// CHECK: nn.dropout %arg0 key %[[KEY]] {p = 5.000000e-01 : f64, stream = 2 : i64}
func.func @each_call_draws_its_own_mask(%x: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
  %0 = func.call @drop(%x) : (tensor<4xf32>) -> tensor<4xf32>
  %1 = func.call @drop(%x) : (tensor<4xf32>) -> tensor<4xf32>
  return %0, %1 : tensor<4xf32>, tensor<4xf32>
}

func.func private @drop(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0:2 = nn.dropout %x {p = 0.5} : (tensor<4xf32>) -> (tensor<4xf32>, tensor<4xi1>)
  return %0#0 : tensor<4xf32>
}

// -----

// CHECK-LABEL: @equal_draws_are_not_merged
// CHECK: nn.uniform key %{{.*}} {seed = 3 : i64, stream = 1 : i64}
// CHECK: nn.uniform key %{{.*}} {seed = 3 : i64, stream = 2 : i64}
func.func @equal_draws_are_not_merged() -> (tensor<f32>, tensor<f32>) {
  %0 = nn.uniform {seed = 3} : () -> tensor<f32>
  %1 = nn.uniform {seed = 3} : () -> tensor<f32>
  return %0, %1 : tensor<f32>, tensor<f32>
}

// CHECK-LABEL: @own_seeds_need_no_generator
// CHECK-NOT: rng.seed
// CHECK: nn.dropout %arg0 key %arg1 {fix_seed, p = 5.000000e-01 : f64}
// CHECK: nn.dropout %{{[a-z]*}} {fix_seed, p = 5.000000e-01 : f64, seed = 9 : i64}
func.func @own_seeds_need_no_generator(%x: tensor<4xf32>, %seed: tensor<i32>) -> tensor<4xf32> {
  %0:2 = nn.dropout %x key %seed {p = 0.5, fix_seed} : (tensor<4xf32>, tensor<i32>) -> (tensor<4xf32>, tensor<4xi1>)
  %1:2 = nn.dropout %0#0 {p = 0.5, fix_seed, seed = 9} : (tensor<4xf32>) -> (tensor<4xf32>, tensor<4xi1>)
  return %1#0 : tensor<4xf32>
}

// -----

// CHECK-LABEL: @given_experts_are_checked_once_and_chosen_ones_are_known
// CHECK:     nn.check %{{.*}}, "a token chose an expert that is out of range: there are 4 experts"
// CHECK-NOT: nn.check
func.func @given_experts_are_checked_once_and_chosen_ones_are_known(%x: tensor<6x4xf32>, %w: tensor<4x4x4xf32>, %given: tensor<6x2xi64>) -> tensor<6x4xf32> {
  %best, %chosen = nn.top_k %x dim 1 : (tensor<6x4xf32>) -> (tensor<6x2xf32>, tensor<6x2xi64>)
  %0 = nn.routed_einsum "th,ehi->ti" %x, %w by "tk->e" %given : (tensor<6x4xf32>, tensor<4x4x4xf32>, tensor<6x2xi64>) -> tensor<6x4xf32>
  %1 = nn.routed_einsum "th,ehi->ti" %0, %w by "tk->e" %given : (tensor<6x4xf32>, tensor<4x4x4xf32>, tensor<6x2xi64>) -> tensor<6x4xf32>
  %2 = nn.routed_einsum "th,ehi->ti" %1, %w by "tk->e" %chosen : (tensor<6x4xf32>, tensor<4x4x4xf32>, tensor<6x2xi64>) -> tensor<6x4xf32>
  return %2 : tensor<6x4xf32>
}
