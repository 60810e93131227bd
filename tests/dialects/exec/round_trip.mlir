// RUN: spmd-opt %s | spmd-opt | FileCheck %s
// RUN: spmd-opt %s --mlir-print-op-generic | spmd-opt | FileCheck %s

spmd.mesh @mesh = <["x"=2, "y"=2]>

// CHECK-LABEL: exec.kernel @center rows [4] columns [8] (%arg0: memref<?xf32>, %arg1: memref<?xf32>)
// CHECK: exec.load %arg0 [8, 1] : memref<?xf32>
// CHECK: exec.reduce max %{{.*}} : f32
// CHECK: exec.store %{{.*}}, %arg1 [8, 1] : memref<?xf32>
exec.kernel @center rows [4] columns [8] (%x: memref<?xf32>, %y: memref<?xf32>) {
  %value = exec.load %x [8, 1] : memref<?xf32>
  %largest = exec.reduce max %value : f32
  %centered = arith.subf %value, %largest : f32
  exec.store %centered, %y [8, 1] : memref<?xf32>
}

// CHECK-LABEL: exec.kernel @scatter
// CHECK: exec.index [0, 1] offset 3
// CHECK: exec.check %[[VALID:.*]], "too far"
// CHECK: exec.accumulate %{{.*}}, %arg0 [1, 0] offset 2 plus %{{.*}} if %[[VALID]] : memref<?xi64>
exec.kernel @scatter rows [2] columns [8] (%table: memref<?xi64>, %limit: i64) {
  %index = exec.index [0, 1] offset 3
  %valid = arith.cmpi ult, %index, %limit : i64
  exec.check %valid, "too far"
  exec.accumulate %index, %table [1, 0] offset 2 plus %index if %valid : memref<?xi64>
}

// CHECK-LABEL: @on_tensors
// CHECK: exec.launch @center ins(%arg0 : tensor<4x8xf32>) outs(%{{.*}} : tensor<32xf32>) -> tensor<32xf32>
// CHECK: exec.reshape %{{.*}} : tensor<32xf32> to tensor<4x8xf32>
// CHECK: exec.collective permute {"x", "y"} to {"y", "x"} on @mesh
func.func @on_tensors(%x: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %empty = tensor.empty() : tensor<32xf32>
  %flat = exec.launch @center ins(%x : tensor<4x8xf32>) outs(%empty : tensor<32xf32>) -> tensor<32xf32>
  %y = exec.reshape %flat : tensor<32xf32> to tensor<4x8xf32>
  %other = tensor.empty() : tensor<4x8xf32>
  %z = exec.collective permute {"x", "y"} to {"y", "x"} on @mesh %y into %other
      : tensor<4x8xf32> into tensor<4x8xf32> -> tensor<4x8xf32>
  return %z : tensor<4x8xf32>
}

// CHECK-LABEL: @on_buffers
// CHECK: exec.temporary at 256 : memref<2x2xf32>
// CHECK: exec.matmul [1, 1, 2, 2, 4] %arg0[%c0] [0, 0, 4, 1], %arg0[%c0] [0, 0, 1, 4] bias %{{.*}}[%c0] accumulate into
// CHECK: exec.collective all_reduce sum {"x"} on @mesh event 0
// CHECK: exec.wait 0
// CHECK: exec.guard
// CHECK: exec.copy
func.func @on_buffers(%x: memref<2x4xf32>) -> memref<2x2xf32> {
  %c0 = arith.constant 0 : index
  %bias = exec.constant dense<[1.0, 2.0]> : tensor<2xf32> as memref<2xf32>
  %t = exec.temporary at 256 : memref<2x2xf32>
  %result = exec.result 0 : memref<2x2xf32>
  exec.matmul [1, 1, 2, 2, 4] %x[%c0] [0, 0, 4, 1], %x[%c0] [0, 0, 1, 4]
      bias %bias[%c0] accumulate into %t[%c0] [0, 0, 2, 1]
      : memref<2x4xf32>, memref<2x4xf32>, memref<2xf32> into memref<2x2xf32>
  exec.collective all_reduce sum {"x"} on @mesh event 0 %t into %t
      : memref<2x2xf32> into memref<2x2xf32>
  exec.wait 0
  exec.guard
  exec.copy %t into %result : memref<2x2xf32> into memref<2x2xf32>
  return %result : memref<2x2xf32>
}
