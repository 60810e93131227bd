// The branch gains results for the backward pass, and keeps the annotation of its own.
// RUN: spmd-opt %s --nn-differentiate | FileCheck %s
// RUN: spmd-check %s --plan '{grad: true}'

// CHECK: } {spmd.sharding = [#spmd.sharding<@mesh, [{"x"}]>, unit]}
spmd.mesh @mesh = <["x"=2]>
!x = tensor<5xf32>
func.func @main(%w: !x {spmd.role = "parameter"}) -> tensor<f32> {
  %zero = nn.constant dense<0.0> : tensor<f32>
  %square = nn.mul %w, %w : (!x, !x) -> !x
  %norm = nn.reduce sum %square dims [0] : (!x) -> tensor<f32>
  %positive = nn.compare gt %norm, %zero : (tensor<f32>, tensor<f32>) -> tensor<i1>
  %keep = tensor.extract %positive[] : tensor<i1>
  %y = scf.if %keep -> !x {
    %t = nn.tanh %w : (!x) -> !x
    scf.yield %t : !x
  } else {
    scf.yield %w : !x
  } {spmd.sharding = [#spmd.sharding<@mesh, [{"x"}]>]}
  %loss = nn.reduce sum %y dims [0] : (!x) -> tensor<f32>
  return %loss : tensor<f32>
}
