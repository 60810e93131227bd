// RUN: spmd-opt %s --split-input-file --nn-accumulate-products --exec-fuse | FileCheck %s --implicit-check-not=exec.launch

// CHECK-LABEL: @weights_are_read_where_they_lie
// CHECK: exec.builtin "grouped_matmul" ins(%arg0, %arg1, %arg2 :
// CHECK-SAME: given {balanced = 6 : i64, flops = 4.800000e+02 : f64, transposed}
func.func @weights_are_read_where_they_lie(%x: tensor<12x8xf32>, %w: tensor<4x5x8xf32>, %sizes: tensor<4xi32>) -> tensor<12x5xf32> {
  %view = nn.transpose %w [0, 2, 1] : (tensor<4x5x8xf32>) -> tensor<4x8x5xf32>
  %y = nn.grouped_matmul %x, %view sizes %sizes balanced 6 : (tensor<12x8xf32>, tensor<4x8x5xf32>, tensor<4xi32>) -> tensor<12x5xf32>
  return %y : tensor<12x5xf32>
}

// -----

// CHECK-LABEL: @gradients_are_written_into_their_bucket
// CHECK: %[[FIRST:.*]] = exec.builtin "grouped_outer" ins(%arg0, %arg1,
// CHECK: exec.builtin "grouped_outer" ins(%arg1, %arg0, {{.*}} outs(%[[FIRST]] : tensor<320xf32>)
func.func @gradients_are_written_into_their_bucket(%x: tensor<12x8xf32>, %dy: tensor<12x5xf32>, %sizes: tensor<4xi32>) -> tensor<320xf32> {
  %dw = nn.grouped_outer %x, %dy sizes %sizes balanced 6 : (tensor<12x8xf32>, tensor<12x5xf32>, tensor<4xi32>) -> tensor<4x8x5xf32>
  %first = nn.reshape %dw : (tensor<4x8x5xf32>) -> tensor<160xf32>
  %dv = nn.grouped_outer %x, %dy sizes %sizes balanced 5 : (tensor<12x8xf32>, tensor<12x5xf32>, tensor<4xi32>) -> tensor<4x8x5xf32>
  %turned = nn.transpose %dv [0, 2, 1] : (tensor<4x8x5xf32>) -> tensor<4x5x8xf32>
  %second = nn.reshape %turned : (tensor<4x5x8xf32>) -> tensor<160xf32>
  %bucket = nn.concat %first, %second dim 0 : (tensor<160xf32>, tensor<160xf32>) -> tensor<320xf32>
  return %bucket : tensor<320xf32>
}

// -----

// CHECK-LABEL: @a_loop_adds_into_its_wide_sum
// CHECK: scf.for {{.*}} iter_args(%[[SUM:.*]] = %arg3)
// CHECK: exec.builtin "grouped_outer" {{.*}} outs(%[[SUM]] : tensor<4x2x4x5xf32>) {{.*}} given {accumulate,
func.func @a_loop_adds_into_its_wide_sum(%x: tensor<12x8xbf16>, %dy: tensor<12x5xbf16>, %sizes: tensor<4xi32>, %start: tensor<4x2x4x5xf32>) -> tensor<4x2x4x5xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %sum = scf.for %i = %c0 to %c4 step %c1 iter_args(%carried = %start) -> tensor<4x2x4x5xf32> {
    %dw = nn.grouped_outer %x, %dy sizes %sizes balanced 6 : (tensor<12x8xbf16>, tensor<12x5xbf16>, tensor<4xi32>) -> tensor<4x8x5xbf16>
    %split = nn.reshape %dw : (tensor<4x8x5xbf16>) -> tensor<4x2x4x5xbf16>
    %wide = nn.cast %split : (tensor<4x2x4x5xbf16>) -> tensor<4x2x4x5xf32>
    %next = nn.add %carried, %wide : (tensor<4x2x4x5xf32>, tensor<4x2x4x5xf32>) -> tensor<4x2x4x5xf32>
    scf.yield %next : tensor<4x2x4x5xf32>
  }
  return %sum : tensor<4x2x4x5xf32>
}

// -----

// CHECK-LABEL: exec.kernel
// CHECK-SAME: rows [64] columns [8]
// CHECK: %[[COUNT:.*]] = exec.load %{{.*}} [0, 0] : memref<?xi32>
// CHECK-NEXT: exec.limit %[[COUNT]] times 1
// CHECK-LABEL: @marked_ops_share_a_kernel_that_skips_rows
// CHECK: exec.launch
func.func @marked_ops_share_a_kernel_that_skips_rows(%x: tensor<64x8xf32>, %count: tensor<i32>) -> (tensor<64x8xf32>, tensor<64xf32>) {
  %inner = nn.exp %x : (tensor<64x8xf32>) -> tensor<64x8xf32>
  %power = nn.leading_rows %inner, %count : (tensor<64x8xf32>, tensor<i32>) -> tensor<64x8xf32>
  %summed = nn.reduce sum %power dims [1] : (tensor<64x8xf32>) -> tensor<64xf32>
  %sums = nn.leading_rows %summed, %count : (tensor<64xf32>, tensor<i32>) -> tensor<64xf32>
  return %power, %sums : tensor<64x8xf32>, tensor<64xf32>
}

// -----

// CHECK: exec.limit
// CHECK-LABEL: @one_run_has_a_count_too
// CHECK-COUNT-2: exec.launch
func.func @one_run_has_a_count_too(%x: tensor<64x8xf32>, %sizes: tensor<1xi32>) -> tensor<64x8xf32> {
  %count = nn.reduce sum %sizes dims [0] : (tensor<1xi32>) -> tensor<i32>
  %all = nn.exp %x : (tensor<64x8xf32>) -> tensor<64x8xf32>
  %some = nn.leading_rows %all, %count : (tensor<64x8xf32>, tensor<i32>) -> tensor<64x8xf32>
  return %some : tensor<64x8xf32>
}

// -----

// CHECK-LABEL: exec.kernel
// CHECK-NOT: exec.limit
// CHECK-LABEL: @another_user_needs_all_rows
// CHECK: exec.launch
func.func @another_user_needs_all_rows(%x: tensor<64x8xf32>, %count: tensor<i32>) -> (tensor<64x8xf32>, tensor<64x8xf32>) {
  %all = nn.exp %x : (tensor<64x8xf32>) -> tensor<64x8xf32>
  %some = nn.leading_rows %all, %count : (tensor<64x8xf32>, tensor<i32>) -> tensor<64x8xf32>
  return %all, %some : tensor<64x8xf32>, tensor<64x8xf32>
}

// -----

spmd.mesh @mesh = <["x"=2]>
!rows = tensor<8x4xf32>
!counts = tensor<2x3xi32>

// CHECK-LABEL: @the_way_back_knows_the_counts
// CHECK: exec.ragged_all_to_all {"x"} on @mesh width 4 %arg0 sent %arg1 received %arg2 into
// CHECK: exec.ragged_all_to_all {{.*}} sent %arg2 received %arg1 back known into
// CHECK: exec.ragged_all_to_all {{.*}} sent %arg1 received %arg1 into
func.func @the_way_back_knows_the_counts(%x: !rows, %out: !counts, %in: !counts) -> !rows attributes {spmd.partitioned} {
  %there = spmd.ragged_all_to_all {"x"} %x sent %out received %in balanced 8 on @mesh : !rows, !counts, !counts -> !rows
  %back = spmd.ragged_all_to_all {"x"} %there sent %in received %out back balanced 8 on @mesh : !rows, !counts, !counts -> !rows
  %other = spmd.ragged_all_to_all {"x"} %back sent %out received %out balanced 8 on @mesh : !rows, !counts, !counts -> !rows
  return %other : !rows
}
