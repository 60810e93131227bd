// RUN: spmd-opt %s --allow-unregistered-dialect --nn-set-precision --verify-diagnostics

func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  // expected-error @+1 {{cannot end a block of 'func.func'; a return or a yield must follow it}}
  %y = "my.op"(%x) : (tensor<2xf32>) -> tensor<2xf32>
}
