// RUN: spmd-opt %s --split-input-file --verify-diagnostics

func.func @f(%x: tensor<2x3xf32>) {
  // expected-error @below {{cannot pick 4 of 3 elements}}
  %0:2 = nn.top_k %x dim 1 : (tensor<2x3xf32>) -> (tensor<2x4xf32>, tensor<2x4xi64>)
  return
}

// -----

func.func @f(%x: tensor<2x3xf32>) {
  // expected-error @below {{indices}}
  %0:2 = nn.top_k %x dim 1 : (tensor<2x3xf32>) -> (tensor<2x2xf32>, tensor<2x1xi64>)
  return
}

// -----

func.func @f(%x: tensor<2x3xf32>) {
  // expected-error @below {{cannot draw 4 of 3 classes without replacement}}
  %0 = nn.categorical %x : (tensor<2x3xf32>) -> tensor<2x4xi64>
  return
}

// -----

func.func @f(%x: tensor<2x3xf32>) {
  // expected-error @below {{needs logits [..., classes] and a result [..., draws]}}
  %0 = nn.categorical %x : (tensor<2x3xf32>) -> tensor<2xi64>
  return
}
