// RUN: spmd-opt %s --split-input-file --verify-diagnostics --nn-differentiate \
// RUN:   | FileCheck %s --implicit-check-not=with_gradient
// RUN: spmd-opt %s --split-input-file --verify-diagnostics --nn-prepare=forward-only \
// RUN:   | FileCheck %s --check-prefix=FORWARD --implicit-check-not=nn.tanh

!t = tensor<f32>
// FORWARD:     @the_body_replaces_the_gradient_of_the_values
// FORWARD:     %[[Y:.*]] = nn.sin
// FORWARD:     return %[[Y]]
// CHECK-LABEL: @the_body_replaces_the_gradient_of_the_values
// CHECK:       %[[Y:.*]] = nn.sin %arg0
// CHECK-NOT:   nn.cos
// CHECK:       %[[GRAD:.*]] = nn.tanh
// CHECK-NEXT:  return %[[Y]], %[[GRAD]]
func.func @the_body_replaces_the_gradient_of_the_values(
    %w: !t {spmd.role = "parameter"}) -> !t {
  %s = nn.sin %w : (!t) -> !t
  %y = nn.with_gradient (%s) of (%w) : (!t, !t) -> !t {
  ^bb0(%grad: !t):
    %scaled = nn.mul %grad, %s : (!t, !t) -> !t
    %bounded = nn.tanh %scaled : (!t) -> !t
    nn.yield %bounded : !t
  }
  return %y : !t
}

// -----

func.func @gradient_of_another_shape(%x: tensor<4xf32>, %w: tensor<f32>) {
  // expected-error @+1 {{needs a body that yields a gradient for each input}}
  %y = nn.with_gradient (%x) of (%w) : (tensor<4xf32>, tensor<f32>) -> tensor<4xf32> {
  ^bb0(%grad: tensor<4xf32>):
    nn.yield %grad : tensor<4xf32>
  }
  return
}

// -----

func.func @no_gradient_for_a_result(%x: tensor<4xf32>) {
  // expected-error @+1 {{needs a body that takes a gradient for each result}}
  %y = nn.with_gradient (%x) of (%x) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32> {
    nn.yield %x : tensor<4xf32>
  }
  return
}
