// RUN: spmd-opt %s --split-input-file --verify-diagnostics

func.func @f(%a: tensor<f32>, %y: tensor<i64>) {
  // expected-error @below {{cannot take the loss of a scalar}}
  %0:2 = nn.cross_entropy sum %a, %y : (tensor<f32>, tensor<i64>) -> (tensor<f32>, tensor<f32>)
  return
}

// -----

func.func @f(%a: tensor<2x3xf32>, %y: tensor<2xi64>, %w: tensor<2xf32>) {
  // expected-error @below {{needs weights of shape [3], not [2]}}
  %0:2 = nn.cross_entropy sum %a, %y weights %w
      : (tensor<2x3xf32>, tensor<2xi64>, tensor<2xf32>) -> (tensor<f32>, tensor<2xf32>)
  return
}

// -----

func.func @f(%a: tensor<2x3xf32>, %y: tensor<2xi64>) {
  // expected-error @below {{needs log_sum_exp of shape [2], not [3]}}
  %0:2 = nn.cross_entropy sum %a, %y : (tensor<2x3xf32>, tensor<2xi64>) -> (tensor<f32>, tensor<3xf32>)
  return
}

// -----

func.func @f(%a: tensor<2x3xf32>, %w: tensor<3xf32>, %y: tensor<2xi64>) {
  // expected-error @below {{needs a weight of two dimensions}}
  %0 = nn.linear_cross_entropy sum %a, %w, %y : (tensor<2x3xf32>, tensor<3xf32>, tensor<2xi64>) -> tensor<f32>
  return
}

// -----

func.func @f(%g: tensor<f32>, %a: tensor<2x3xf32>, %w: tensor<5x3xf32>, %y: tensor<2xi64>) {
  // expected-error @below {{needs input_grad of type 'tensor<2x3xf32>', not 'tensor<2x5xf32>'}}
  %0:3 = nn.linear_cross_entropy_grad %g, %a, %w, %y
      : (tensor<f32>, tensor<2x3xf32>, tensor<5x3xf32>, tensor<2xi64>)
      -> (tensor<2x5xf32>, tensor<5x3xf32>, tensor<5xf32>)
  return
}

// -----

func.func @f(%g: tensor<f32>, %a: tensor<2x3xf32>, %w: tensor<5x3xf32>, %y: tensor<2xi64>) {
  // expected-error @below {{needs weight_grad of type 'tensor<5x3xf32>', not 'tensor<3x5xf32>'}}
  %0:3 = nn.linear_cross_entropy_grad %g, %a, %w, %y
      : (tensor<f32>, tensor<2x3xf32>, tensor<5x3xf32>, tensor<2xi64>)
      -> (tensor<2x3xf32>, tensor<3x5xf32>, tensor<5xf32>)
  return
}

// -----

func.func @f(%g: tensor<f32>, %a: tensor<2x3xf32>, %w: tensor<5x3xf32>, %y: tensor<2xi64>) {
  // expected-error @below {{needs bias_grad of shape [5], not [3]}}
  %0:3 = nn.linear_cross_entropy_grad %g, %a, %w, %y
      : (tensor<f32>, tensor<2x3xf32>, tensor<5x3xf32>, tensor<2xi64>)
      -> (tensor<2x3xf32>, tensor<5x3xf32>, tensor<3xf32>)
  return
}

// -----

!labels = tensor<1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1xi64>
!rows = tensor<1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x3xf32>
func.func @f(%a: !rows, %w: tensor<5x3xf32>, %y: !labels) {
  // expected-error @below {{has more than 26 leading dimensions}}
  %0 = nn.linear_cross_entropy sum %a, %w, %y : (!rows, tensor<5x3xf32>, !labels) -> tensor<f32>
  return
}
