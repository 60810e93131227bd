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

// -----

func.func @f(%x: tensor<3xf32>, %i: tensor<3xi64>) {
  // expected-error @below {{but no mean}}
  %0 = nn.scatter_reduce mean %x, %i, %x dim 0 : (tensor<3xf32>, tensor<3xi64>, tensor<3xf32>) -> tensor<3xf32>
  return
}

// -----

func.func @f(%x: tensor<2x4x3xf32>, %labels: tensor<2x2xi64>, %n: tensor<2xi64>) {
  // expected-error @below {{has the blank 3, but there are 3 classes}}
  %0 = nn.ctc_loss %x, %labels, %n, %n {blank = 3}
      : (tensor<2x4x3xf32>, tensor<2x2xi64>, tensor<2xi64>, tensor<2xi64>) -> tensor<2xf32>
  return
}

// -----

// expected-error @below {{has 'spmd.unsigned', which is only for i8}}
func.func private @f(%x: tensor<3xi32> {spmd.unsigned})
