// Grouped products give the interpreter's values: with weights either way round,
// with empty, negative and overlong runs, and summed by a loop.
// RUN: sed 's/GROUPS/4/g; s/ROWS/150/g; s/DEPTH/40/g; s/WIDTH/72/g; s/SIZES/70, 0, 3, 20/' %s > %t.mlir && spmd-check %t.mlir --target cpu
// RUN: sed 's/GROUPS/4/g; s/ROWS/50/g; s/DEPTH/1/g; s/WIDTH/33/g; s/SIZES/-4, 9, 2147483647, 5/' %s > %t.mlir && spmd-check %t.mlir --target cpu
// RUN: sed 's/GROUPS/4/g; s/ROWS/1/g; s/DEPTH/7/g; s/WIDTH/1/g; s/SIZES/0, 0, 1, 0/' %s > %t.mlir && spmd-check %t.mlir --target cpu
// RUN: sed 's/GROUPS/4/g; s/ROWS/90/g; s/DEPTH/24/g; s/WIDTH/35/g; s/SIZES/17, 50, 0, 2/; s/f32/bf16/g' %s > %t.mlir && spmd-check %t.mlir --target cpu

!left = tensor<ROWSxDEPTHxf32>
!right = tensor<ROWSxWIDTHxf32>
!weights = tensor<GROUPSxDEPTHxWIDTHxf32>
!turned = tensor<GROUPSxWIDTHxDEPTHxf32>
!sizes = tensor<GROUPSxi32>
!numbers = tensor<ROWSx1xi64>

func.func @main(%x: !left, %dy: !right, %w: !weights, %v: !turned,
    %sizes: !sizes {check.value = dense<[SIZES]> : !sizes}) -> (!right, !weights, !turned) {
  %view = nn.transpose %v [0, 2, 1] : (!turned) -> !weights
  %first = nn.grouped_matmul %x, %w sizes %sizes balanced ROWS : (!left, !weights, !sizes) -> !right
  %second = nn.grouped_matmul %x, %view sizes %sizes balanced 1 : (!left, !weights, !sizes) -> !right
  %both = nn.add %first, %second : (!right, !right) -> !right

  %wide = nn.cast %sizes : (!sizes) -> tensor<GROUPSxi64>
  %kept = nn.relu %wide : (tensor<GROUPSxi64>) -> tensor<GROUPSxi64>
  %total = nn.reduce sum %kept dims [0] : (tensor<GROUPSxi64>) -> tensor<i64>
  %row = nn.iota dim 0 : !numbers
  %real = nn.compare lt %row, %total : (!numbers, tensor<i64>) -> tensor<ROWSx1xi1>
  %y = nn.select %real, %both, %dy : (tensor<ROWSx1xi1>, !right, !right) -> !right

  %dw = nn.grouped_outer %x, %dy sizes %sizes balanced ROWS : (!left, !right, !sizes) -> !weights
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %dv = scf.for %i = %c0 to %c2 step %c1 iter_args(%sum = %v) -> !turned {
    %part = nn.grouped_outer %x, %y sizes %sizes balanced 1 : (!left, !right, !sizes) -> !weights
    %term = nn.transpose %part [0, 2, 1] : (!weights) -> !turned
    %next = nn.add %sum, %term : (!turned, !turned) -> !turned
    scf.yield %next : !turned
  }
  return %y, %dw, %dv : !right, !weights, !turned
}
