// RUN: spmd-opt %s --nn-simplify | FileCheck %s

!q = tensor<1x4x1x8xf32>
!rows = tensor<1x4x1xf32>
!cache = tensor<1x2x64x8xf32>
!mask = tensor<64xi1>

// CHECK-LABEL: @attention_reads_only_what_the_cache_holds
// CHECK-NEXT: nn.cache_attention %arg0, %arg1, %arg2, %arg3 mask %arg4 {scale = 5.0{{0*}}e-01 : f64}
// CHECK-NEXT: return
func.func @attention_reads_only_what_the_cache_holds(%q: !q, %keys: !cache, %values: !cache, %n: tensor<i64>, %mask: !mask) -> !q {
  %k = nn.cache_prefix %keys, %n : (!cache, tensor<i64>) -> !cache
  %v = nn.cache_prefix %values, %n : (!cache, tensor<i64>) -> !cache
  %y:2 = nn.attention %q, %k, %v mask %mask {scale = 0.5} : (!q, !cache, !cache, !mask) -> (!q, !rows)
  return %y#0 : !q
}

// CHECK-LABEL: @keys_and_values_must_have_one_length
// CHECK-NOT: nn.cache_attention
// CHECK: nn.attention
func.func @keys_and_values_must_have_one_length(%q: !q, %cache: !cache, %n: tensor<i64>, %m: tensor<i64>, %mask: !mask) -> !q {
  %k = nn.cache_prefix %cache, %n : (!cache, tensor<i64>) -> !cache
  %v = nn.cache_prefix %cache, %m : (!cache, tensor<i64>) -> !cache
  %y:2 = nn.attention %q, %k, %v mask %mask : (!q, !cache, !cache, !mask) -> (!q, !rows)
  return %y#0 : !q
}
