// RUN: spmd-opt %s --split-input-file --verify-diagnostics

func.func @f(%x: tensor<8xf32>, %n: tensor<i64>) {
  // expected-error @below {{needs an input of rank 2 or more}}
  %0 = nn.cache_prefix %x, %n : (tensor<8xf32>, tensor<i64>) -> tensor<8xf32>
  return
}

// -----

!q = tensor<1x3x1x8xf32>
!cache = tensor<1x2x64x8xf32>
func.func @f(%q: !q, %k: !cache, %n: tensor<i64>) {
  // expected-error @below {{cannot share 2 key heads among 3 query heads}}
  %0 = nn.cache_attention %q, %k, %k, %n {scale = 1.0} : (!q, !cache, !cache, tensor<i64>) -> !q
  return
}

// -----

!q = tensor<1x2x1x8xf32>
!cache = tensor<1x2x64x8xf32>
func.func @f(%q: !q, %k: !cache, %n: tensor<i64>, %m: tensor<5xi1>) {
  // expected-error @below {{needs a mask that broadcasts to [1, 2, 1, 64]}}
  %0 = nn.cache_attention %q, %k, %k, %n mask %m {scale = 1.0} : (!q, !cache, !cache, tensor<i64>, tensor<5xi1>) -> !q
  return
}

// -----

func.func @f(%x: tensor<8xf32>, %at: tensor<2xi64>, %new: tensor<3xf32>) {
  // expected-error @below {{updates}}
  %0 = nn.scatter %x, %at, %new dim 0 : (tensor<8xf32>, tensor<2xi64>, tensor<3xf32>) -> tensor<8xf32>
  return
}
