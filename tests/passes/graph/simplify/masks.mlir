// RUN: spmd-opt %s --nn-simplify | FileCheck %s

!heads = tensor<2x3x8x4xf32>
!rows = tensor<2x3x8xf32>
!queries = tensor<8x1xi64>
!keys = tensor<1x8xi64>
!pairs = tensor<8x8xi1>
!positions = tensor<4096x1000000xi64>

// CHECK-LABEL: @causal
// CHECK-NEXT: nn.attention %arg0, %arg0, %arg0 {causal}
func.func @causal(%x: !heads) -> !heads {
  %positions = nn.iota dim 0 : tensor<8xi64>
  %q = nn.reshape %positions : (tensor<8xi64>) -> !queries
  %k = nn.reshape %positions : (tensor<8xi64>) -> !keys
  %past = nn.compare le %k, %q : (!keys, !queries) -> !pairs
  %mask = nn.broadcast %past dims [2, 3] : (!pairs) -> tensor<2x1x8x8xi1>
  %y, %lse = nn.attention %x, %x, %x mask %mask : (!heads, !heads, !heads, tensor<2x1x8x8xi1>) -> (!heads, !rows)
  return %y : !heads
}

// CHECK-LABEL: @sliding_window
// CHECK-NEXT: nn.attention %arg0, %arg0, %arg0 {causal, window = 3 : i64}
func.func @sliding_window(%x: !heads) -> !heads {
  %q = nn.iota dim 0 : !queries
  %k = nn.iota dim 1 : !keys
  %three = nn.constant dense<3> : tensor<i64>
  %first = nn.sub %q, %three : (!queries, tensor<i64>) -> !queries
  %near = nn.compare gt %k, %first : (!keys, !queries) -> !pairs
  %past = nn.compare le %k, %q : (!keys, !queries) -> !pairs
  %mask = nn.and %near, %past : (!pairs, !pairs) -> !pairs
  %y, %lse = nn.attention %x, %x, %x mask %mask : (!heads, !heads, !heads, !pairs) -> (!heads, !rows)
  return %y : !heads
}

// CHECK-LABEL: @additive_causal
// CHECK-NEXT: nn.attention %arg0, %arg0, %arg0 {causal}
func.func @additive_causal(%x: !heads) -> !heads {
  %q = nn.iota dim 0 : !queries
  %k = nn.iota dim 1 : !keys
  %future = nn.compare gt %k, %q : (!keys, !queries) -> !pairs
  %never = nn.constant dense<0xFF800000> : tensor<f32>
  %zero = nn.constant dense<0.0> : tensor<f32>
  %mask = nn.select %future, %never, %zero : (!pairs, tensor<f32>, tensor<f32>) -> tensor<8x8xf32>
  %y, %lse = nn.attention %x, %x, %x mask %mask : (!heads, !heads, !heads, tensor<8x8xf32>) -> (!heads, !rows)
  return %y : !heads
}

// CHECK-LABEL: @causal_with_padding
// CHECK-NEXT: %[[KEYS:.*]] = nn.reshape %arg1 : {{.*}} -> tensor<2x1x1x8xi1>
// CHECK-NEXT: nn.attention %arg0, %arg0, %arg0 mask %[[KEYS]] {causal}
func.func @causal_with_padding(%x: !heads, %real: tensor<2x8xi1>) -> !heads {
  %q = nn.iota dim 0 : !queries
  %k = nn.iota dim 1 : !keys
  %past = nn.compare ge %q, %k : (!queries, !keys) -> !pairs
  %same = nn.broadcast %k dims [0, 1] : (!keys) -> tensor<2x8xi64>
  %picked = nn.gather %real, %same dim 1 : (tensor<2x8xi1>, tensor<2x8xi64>) -> tensor<2x8xi1>
  %keys = nn.reshape %picked : (tensor<2x8xi1>) -> tensor<2x1x1x8xi1>
  %mask = nn.and %past, %keys : (!pairs, tensor<2x1x1x8xi1>) -> tensor<2x1x8x8xi1>
  %y, %lse = nn.attention %x, %x, %x mask %mask : (!heads, !heads, !heads, tensor<2x1x8x8xi1>) -> (!heads, !rows)
  return %y : !heads
}

// CHECK-LABEL: @strictly_before_is_not_causal
// CHECK-NOT: causal
// CHECK:     return
func.func @strictly_before_is_not_causal(%x: !heads) -> !heads {
  %q = nn.iota dim 0 : !queries
  %k = nn.iota dim 1 : !keys
  %mask = nn.compare lt %k, %q : (!keys, !queries) -> !pairs
  %y, %lse = nn.attention %x, %x, %x mask %mask : (!heads, !heads, !heads, !pairs) -> (!heads, !rows)
  return %y : !heads
}

// CHECK-LABEL: @transposed_triangle_is_not_causal
// CHECK-NOT: causal
// CHECK:     return
func.func @transposed_triangle_is_not_causal(%x: !heads) -> !heads {
  %q = nn.iota dim 0 : !queries
  %k = nn.iota dim 1 : !keys
  %past = nn.compare le %k, %q : (!keys, !queries) -> !pairs
  %mask = nn.transpose %past [1, 0] : (!pairs) -> !pairs
  %y, %lse = nn.attention %x, %x, %x mask %mask : (!heads, !heads, !heads, !pairs) -> (!heads, !rows)
  return %y : !heads
}

// Consecutive positions differ by 1, so they are all of one packed sequence.
// CHECK-LABEL: @evaluation_does_not_depend_on_size
// CHECK-NEXT: %[[ZERO:.*]] = nn.constant dense<0> : tensor<4096x1000000xi64>
// CHECK-NEXT: return %[[ZERO]]
func.func @evaluation_does_not_depend_on_size() -> !positions {
  %one = nn.constant dense<1> : tensor<i64>
  %start = nn.constant dense<-1> : tensor<4096x1xi64>
  %positions = nn.iota dim 1 : !positions
  %all = nn.concat %start, %positions dim 1 : (tensor<4096x1xi64>, !positions) -> tensor<4096x1000001xi64>
  %previous = nn.slice %all dim 1 from 0 to 1000000 : (tensor<4096x1000001xi64>) -> !positions
  %step = nn.sub %positions, %previous : (!positions, !positions) -> !positions
  %jumps = nn.compare ne %step, %one : (!positions, tensor<i64>) -> tensor<4096x1000000xi1>
  %counts = nn.cast %jumps : (tensor<4096x1000000xi1>) -> !positions
  %sequence = nn.cumsum %counts dim 1 : (!positions) -> !positions
  return %sequence : !positions
}

// CHECK-LABEL: @narrow_integers_wrap
// CHECK: nn.compare ge
func.func @narrow_integers_wrap() -> tensor<200xi1> {
  %wide = nn.iota dim 0 : tensor<200xi64>
  %narrow = nn.cast %wide : (tensor<200xi64>) -> tensor<200xi8>
  %zero = nn.constant dense<0> : tensor<i8>
  %result = nn.compare ge %narrow, %zero : (tensor<200xi8>, tensor<i8>) -> tensor<200xi1>
  return %result : tensor<200xi1>
}

!numbers = tensor<f32>

// A query that sees only padding attends to all keys alike, as the sum did.
// CHECK-LABEL: @lowest_float_beside_padding_is_a_penalty
// CHECK-NEXT: nn.attention %arg0, %arg0, %arg0 mask %arg1 {causal, penalty = -3.40{{.*}}E+38
func.func @lowest_float_beside_padding_is_a_penalty(%x: !heads, %real: tensor<2x1x1x8xi1>) -> !heads {
  %q = nn.iota dim 0 : !queries
  %k = nn.iota dim 1 : !keys
  %past = nn.compare le %k, %q : (!keys, !queries) -> !pairs
  %allowed = nn.and %past, %real : (!pairs, tensor<2x1x1x8xi1>) -> tensor<2x1x8x8xi1>
  %zero = nn.constant dense<0.0> : !numbers
  %lowest = nn.constant dense<0xFF7FFFFF> : !numbers
  %mask = nn.select %allowed, %zero, %lowest : (tensor<2x1x8x8xi1>, !numbers, !numbers) -> tensor<2x1x8x8xf32>
  %y, %lse = nn.attention %x, %x, %x mask %mask : (!heads, !heads, !heads, tensor<2x1x8x8xf32>) -> (!heads, !rows)
  return %y : !heads
}

// CHECK-LABEL: @only_a_small_penalty_outlives_a_causal_mask
// CHECK-NEXT: nn.attention %arg0, %arg0, %arg0 {causal} :
// CHECK-NEXT: nn.attention %arg0, %arg0, %arg0 {causal, penalty = -2.0
func.func @only_a_small_penalty_outlives_a_causal_mask(%x: !heads) -> (!heads, !heads) {
  %q = nn.iota dim 0 : !queries
  %k = nn.iota dim 1 : !keys
  %future = nn.compare gt %k, %q : (!keys, !queries) -> !pairs
  %zero = nn.constant dense<0.0> : !numbers
  %lowest = nn.constant dense<0xFF7FFFFF> : !numbers
  %small = nn.constant dense<-2.0> : !numbers
  %hard = nn.select %future, %lowest, %zero : (!pairs, !numbers, !numbers) -> tensor<8x8xf32>
  %soft = nn.select %future, %small, %zero : (!pairs, !numbers, !numbers) -> tensor<8x8xf32>
  %y:2 = nn.attention %x, %x, %x mask %hard : (!heads, !heads, !heads, tensor<8x8xf32>) -> (!heads, !rows)
  %z:2 = nn.attention %x, %x, %x mask %soft : (!heads, !heads, !heads, tensor<8x8xf32>) -> (!heads, !rows)
  return %y#0, %z#0 : !heads, !heads
}

!numbered = tensor<2x1x8x1xi64>
!across = tensor<2x1x1x8xi64>

// Each query sees itself, so the penalty goes too.
// CHECK-LABEL: @equal_numbers_are_documents
// CHECK-DAG:  %[[ROWS:.*]] = nn.reshape %arg1 {{.*}} -> tensor<2x1x8x1xi64>
// CHECK-DAG:  %[[COLUMNS:.*]] = nn.reshape %arg1 {{.*}} -> tensor<2x1x1x8xi64>
// CHECK-NEXT: nn.attention %arg0, %arg0, %arg0 documents %[[ROWS]], %[[COLUMNS]] :
func.func @equal_numbers_are_documents(%x: !heads, %ids: tensor<2x8xi64>) -> !heads {
  %q = nn.reshape %ids : (tensor<2x8xi64>) -> !numbered
  %k = nn.reshape %ids : (tensor<2x8xi64>) -> !across
  %same = nn.compare eq %k, %q : (!across, !numbered) -> tensor<2x1x8x8xi1>
  %zero = nn.constant dense<0.0> : !numbers
  %lowest = nn.constant dense<0xFF7FFFFF> : !numbers
  %mask = nn.select %same, %zero, %lowest : (tensor<2x1x8x8xi1>, !numbers, !numbers) -> tensor<2x1x8x8xf32>
  %y, %lse = nn.attention %x, %x, %x mask %mask : (!heads, !heads, !heads, tensor<2x1x8x8xf32>) -> (!heads, !rows)
  return %y : !heads
}

// CHECK-LABEL: @unrelated_documents_keep_the_penalty
// CHECK-NEXT: nn.attention %arg0, %arg0, %arg0 documents %arg1, %arg2 {penalty = -3.40
func.func @unrelated_documents_keep_the_penalty(%x: !heads, %q: !numbered, %k: !across) -> !heads {
  %same = nn.compare eq %q, %k : (!numbered, !across) -> tensor<2x1x8x8xi1>
  %zero = nn.constant dense<0.0> : !numbers
  %lowest = nn.constant dense<0xFF7FFFFF> : !numbers
  %mask = nn.select %same, %zero, %lowest : (tensor<2x1x8x8xi1>, !numbers, !numbers) -> tensor<2x1x8x8xf32>
  %y, %lse = nn.attention %x, %x, %x mask %mask : (!heads, !heads, !heads, tensor<2x1x8x8xf32>) -> (!heads, !rows)
  return %y : !heads
}
