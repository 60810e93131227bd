// Kernels that skip rows compute all of those that count: lookups, maps, pieces of
// a concatenation, and reductions along rows and across them.
// RUN: sed 's/ROWS/300/g; s/WIDTH/37/g; s/TWICE/74/g; s/COUNT/111/' %s > %t.mlir && spmd-check %t.mlir --target cpu
// RUN: sed 's/ROWS/9000/g; s/WIDTH/2/g; s/TWICE/4/g; s/COUNT/4097/' %s > %t.mlir && spmd-check %t.mlir --target cpu
// RUN: sed 's/ROWS/5/g; s/WIDTH/4100/g; s/TWICE/8200/g; s/COUNT/2147483647/' %s > %t.mlir && spmd-check %t.mlir --target cpu
// RUN: sed 's/ROWS/5/g; s/WIDTH/1/g; s/TWICE/2/g; s/COUNT/-3/' %s > %t.mlir && spmd-check %t.mlir --target cpu

!rows = tensor<ROWSxWIDTHxf32>
!joined = tensor<ROWSxTWICExf32>
!ones = tensor<ROWSxf32>
!count = tensor<i32>

func.func @main(%table: tensor<7xWIDTHxf32>, %ids: tensor<ROWSxi64>, %x: !joined,
    %count: !count {check.value = COUNT}) -> (!joined, !ones) {
  %found = nn.embedding %table, %ids : (tensor<7xWIDTHxf32>, tensor<ROWSxi64>) -> !rows
  %gate = nn.slice %x dim 1 from 0 to WIDTH : (!joined) -> !rows
  %soft = nn.softmax %gate dim 1 : (!rows) -> !rows
  %mixed = nn.mul %found, %soft : (!rows, !rows) -> !rows
  %left = nn.leading_rows %mixed, %count : (!rows, !count) -> !rows
  %bent = nn.tanh %gate : (!rows) -> !rows
  %all = nn.concat %left, %bent dim 1 : (!rows, !rows) -> !joined
  %y = nn.leading_rows %all, %count : (!joined, !count) -> !joined
  %summed = nn.reduce sum %y dims [1] : (!joined) -> !ones
  %sums = nn.leading_rows %summed, %count : (!ones, !count) -> !ones

  %row = nn.iota dim 0 : tensor<ROWSxi32>
  %real = nn.compare lt %row, %count : (tensor<ROWSxi32>, !count) -> tensor<ROWSxi1>
  %column = nn.reshape %real : (tensor<ROWSxi1>) -> tensor<ROWSx1xi1>
  %zero = nn.constant dense<0.0> : tensor<f32>
  %r0 = nn.select %column, %y, %zero : (tensor<ROWSx1xi1>, !joined, tensor<f32>) -> !joined
  %r1 = nn.select %real, %sums, %zero : (tensor<ROWSxi1>, !ones, tensor<f32>) -> !ones
  return %r0, %r1 : !joined, !ones
}
