// RUN: spmd-opt %s --exec-fuse --nn-set-precision --verify-diagnostics

// expected-error @+1 {{this pass must run before --exec-fuse}}
func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %y = nn.exp %x : (tensor<2xf32>) -> tensor<2xf32>
  return %y : tensor<2xf32>
}
