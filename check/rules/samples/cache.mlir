// Samples for `spmd-check rules`: writing and reading a cache.

!cache = tensor<3x2x5x2xf32>
!q = tensor<3x4x3x2xf32>

func.func @scatters(%x: tensor<3x5xf32>, %updates: tensor<3x2xf32>,
    %indices: tensor<3x2xi64> {check.value = dense<[[4, 0], [1, 2], [3, 1]]> : tensor<3x2xi64>}) {
  %y = nn.scatter %x, %indices, %updates dim 1
      : (tensor<3x5xf32>, tensor<3x2xi64>, tensor<3x2xf32>) -> tensor<3x5xf32>
  return
}

func.func @reads(%q: !q, %k: !cache, %v: !cache, %bias: tensor<4x3x5xf32>,
    %length: tensor<i64> {check.value = 3}) {
  %held = nn.cache_prefix %k, %length : (!cache, tensor<i64>) -> !cache
  %y = nn.cache_attention %q, %k, %v, %length mask %bias {scale = 0.5}
      : (!q, !cache, !cache, tensor<i64>, tensor<4x3x5xf32>) -> !q
  return
}
