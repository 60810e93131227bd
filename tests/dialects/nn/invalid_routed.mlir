// RUN: spmd-opt %s --split-input-file --verify-diagnostics

func.func @f(%x: tensor<4x3xf32>, %w: tensor<2x3xf32>, %ids: tensor<4x1xi64>) {
  // expected-error @below {{needs a route of the form "tk->e"}}
  %0 = nn.routed_einsum "th,eh->tk" %x, %w by "tk" %ids : (tensor<4x3xf32>, tensor<2x3xf32>, tensor<4x1xi64>) -> tensor<4x1xf32>
  return
}

// -----

func.func @f(%x: tensor<4x3xf32>, %w: tensor<2x3xf32>, %ids: tensor<5x1xi64>) {
  // expected-error @below {{gives 't' the sizes 4 and 5}}
  %0 = nn.routed_einsum "th,eh->t" %x, %w by "tk->e" %ids : (tensor<4x3xf32>, tensor<2x3xf32>, tensor<5x1xi64>) -> tensor<4xf32>
  return
}

// -----

func.func @f(%x: tensor<4x3xf32>, %w: tensor<3x2xf32>, %ids: tensor<4x1xi64>) {
  // expected-error @below {{needs one term that begins with "e"}}
  %0 = nn.routed_einsum "th,he->t" %x, %w by "tk->e" %ids : (tensor<4x3xf32>, tensor<3x2xf32>, tensor<4x1xi64>) -> tensor<4xf32>
  return
}

// -----

func.func @f(%x: tensor<4x3xf32>, %w: tensor<2xf32>, %ids: tensor<4x1xi64>) {
  // expected-error @below {{needs 'h' in the experts' term and in one more}}
  %0 = nn.routed_einsum "th,e->th" %x, %w by "tk->e" %ids : (tensor<4x3xf32>, tensor<2xf32>, tensor<4x1xi64>) -> tensor<4x3xf32>
  return
}

// -----

func.func @f(%x: tensor<4x3xf32>, %w: tensor<2x3x5xf32>, %sizes: tensor<3xi32>) {
  // expected-error @below {{rhs}}
  %0 = nn.grouped_matmul %x, %w sizes %sizes balanced 4 : (tensor<4x3xf32>, tensor<2x3x5xf32>, tensor<3xi32>) -> tensor<4x5xf32>
  return
}
