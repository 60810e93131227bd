// RUN: spmd-opt %s --nn-localize --verify-diagnostics

spmd.mesh @mesh = <["x"=4]>
func.func @main(%a: tensor<5xf64>) -> tensor<2xf64> attributes {spmd.partitioned} {
  // expected-error @+1 {{the back ends cannot work on shards of 'f64'}}
  %0 = spmd.all_slice {"x"} %a dim 0 on @mesh : tensor<5xf64> -> tensor<2xf64>
  return %0 : tensor<2xf64>
}
