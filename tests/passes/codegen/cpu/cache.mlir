// Writing a cache and attending to it give the interpreter's values: in one part
// and in several, with a last block of keys that is not full, and with no keys.
// RUN: sed 's/QUERIES/1/g; s/WIDTH/64/g; s/LENGTH/277/' %s > %t.mlir && spmd-check %t.mlir --target cpu
// RUN: sed 's/QUERIES/7/g; s/WIDTH/5/g; s/LENGTH/999/' %s > %t.mlir && spmd-check %t.mlir --target cpu
// RUN: sed 's/QUERIES/2/g; s/WIDTH/1/g; s/LENGTH/0/' %s > %t.mlir && spmd-check %t.mlir --target cpu
// RUN: sed 's/QUERIES/1/g; s/WIDTH/24/g; s/LENGTH/3/; s/f32/bf16/g' %s > %t.mlir && spmd-check %t.mlir --target cpu

!q = tensor<2x6xQUERIESxWIDTHxf32>
!cache = tensor<2x2x300xWIDTHxf32>
!new = tensor<2x2x3xWIDTHxf32>
!slots = tensor<2x2x3xWIDTHxi64>
!allowed = tensor<2x1x1x300xi1>
!bias = tensor<6xQUERIESx300xf32>

func.func @main(%q: !q, %old: !cache, %v: !cache, %new: !new, %allowed: !allowed, %bias: !bias,
    %at: tensor<3xi64> {check.value = dense<[2, -1, 300]> : tensor<3xi64>},
    %length: tensor<i64> {check.value = LENGTH}) -> (!cache, !q, !q) {
  %slots = nn.broadcast %at dims [2] : (tensor<3xi64>) -> !slots
  %k = nn.scatter %old, %slots, %new dim 2 {unchecked} : (!cache, !slots, !new) -> !cache
  %masked = nn.cache_attention %q, %k, %v, %length mask %allowed {scale = 0.3}
      : (!q, !cache, !cache, tensor<i64>, !allowed) -> !q
  %biased = nn.cache_attention %q, %k, %v, %length mask %bias {scale = 0.3}
      : (!q, !cache, !cache, tensor<i64>, !bias) -> !q
  return %k, %masked, %biased : !cache, !q, !q
}
