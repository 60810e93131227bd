// RUN: spmd-opt %s --split-input-file --verify-diagnostics

func.func @f(%q: tensor<4x8xf32>) {
  // expected-error @below {{needs q, k and v of one rank, at least 3}}
  %0:2 = nn.attention %q, %q, %q
      : (tensor<4x8xf32>, tensor<4x8xf32>, tensor<4x8xf32>)
      -> (tensor<4x8xf32>, tensor<4xf32>)
  return
}

// -----

func.func @f(%q: tensor<2x4x8xf32>, %mask: tensor<4x8xi1>) {
  // expected-error @below {{needs a mask that broadcasts to [2, 4, 4]}}
  %0:2 = nn.attention %q, %q, %q mask %mask
      : (tensor<2x4x8xf32>, tensor<2x4x8xf32>, tensor<2x4x8xf32>, tensor<4x8xi1>)
      -> (tensor<2x4x8xf32>, tensor<2x4xf32>)
  return
}

// -----

func.func @f(%q: tensor<2x4x8xf32>) {
  // expected-error @below {{needs a finite penalty}}
  %0:2 = nn.attention %q, %q, %q {penalty = 0xFFF0000000000000 : f64}
      : (tensor<2x4x8xf32>, tensor<2x4x8xf32>, tensor<2x4x8xf32>)
      -> (tensor<2x4x8xf32>, tensor<2x4xf32>)
  return
}

// -----

func.func @f(%q: tensor<2x4x8xf32>) {
  // expected-error @below {{needs dropout between 0 and 1}}
  %0:2 = nn.attention %q, %q, %q {dropout = 1.5}
      : (tensor<2x4x8xf32>, tensor<2x4x8xf32>, tensor<2x4x8xf32>)
      -> (tensor<2x4x8xf32>, tensor<2x4xf32>)
  return
}

// -----

func.func @f(%q: tensor<2x4x8xf32>, %k: tensor<2x4x6xf32>) {
  // expected-error @below {{needs k of type 'tensor<2x4x8xf32>', not 'tensor<2x4x6xf32>'}}
  %0:2 = nn.attention %q, %k, %q
      : (tensor<2x4x8xf32>, tensor<2x4x6xf32>, tensor<2x4x8xf32>)
      -> (tensor<2x4x8xf32>, tensor<2x4xf32>)
  return
}

// -----

func.func @f(%q: tensor<2x4x8xf32>, %v: tensor<2x5x8xf32>) {
  // expected-error @below {{needs v of type 'tensor<2x4x8xf32>', not 'tensor<2x5x8xf32>'}}
  %0:2 = nn.attention %q, %q, %v
      : (tensor<2x4x8xf32>, tensor<2x4x8xf32>, tensor<2x5x8xf32>)
      -> (tensor<2x4x8xf32>, tensor<2x4xf32>)
  return
}

// -----

func.func @f(%q: tensor<2x4x8xf32>, %v: tensor<2x4x6xf32>) {
  // expected-error @below {{needs output of type 'tensor<2x4x6xf32>', not 'tensor<2x4x8xf32>'}}
  %0:2 = nn.attention %q, %q, %v
      : (tensor<2x4x8xf32>, tensor<2x4x8xf32>, tensor<2x4x6xf32>)
      -> (tensor<2x4x8xf32>, tensor<2x4xf32>)
  return
}

// -----

func.func @f(%q: tensor<2x4x8xf32>) {
  // expected-error @below {{needs log_sum_exp of shape [2, 4], not [4]}}
  %0:2 = nn.attention %q, %q, %q
      : (tensor<2x4x8xf32>, tensor<2x4x8xf32>, tensor<2x4x8xf32>)
      -> (tensor<2x4x8xf32>, tensor<4xf32>)
  return
}

// -----

!rows = tensor<1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x4xf32>
!heads = tensor<1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x4x8xf32>
func.func @f(%q: !heads) {
  // expected-error @below {{has more than 26 leading dimensions}}
  %0:2 = nn.attention %q, %q, %q : (!heads, !heads, !heads) -> (!heads, !rows)
  return
}

// -----

func.func @f(%q: tensor<2x4x8xf32>, %rows: tensor<1x4x1xi64>) {
  // expected-error @below {{needs documents of the shape [1, 1, 4]}}
  %0:2 = nn.attention %q, %q, %q documents %rows, %rows
      : (tensor<2x4x8xf32>, tensor<2x4x8xf32>, tensor<2x4x8xf32>, tensor<1x4x1xi64>, tensor<1x4x1xi64>)
      -> (tensor<2x4x8xf32>, tensor<2x4xf32>)
  return
}

// -----

func.func @f(%q: tensor<2x4x8xf32>, %place: tensor<2xi64>) {
  // expected-error @below {{needs place of shape [3], not [2]}}
  %0:3 = nn.attention_part %q, %q, %q at %place {all_queries = 8, all_keys = 8}
      : (tensor<2x4x8xf32>, tensor<2x4x8xf32>, tensor<2x4x8xf32>, tensor<2xi64>)
      -> (tensor<2x4x8xf32>, tensor<2x4xf32>, tensor<2x4xf32>)
  return
}
