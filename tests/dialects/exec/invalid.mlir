// RUN: spmd-opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{needs positive sizes}}
exec.kernel @empty rows [0] columns [] () {}

// -----

// expected-error @+1 {{both reads and writes argument 0}}
exec.kernel @both rows [4] columns [] (%x: memref<?xf32>) {
  %value = exec.load %x [1] : memref<?xf32>
  exec.store %value, %x [1] : memref<?xf32>
}

// -----

// expected-error @+1 {{takes arrays, then i64 scalars, but argument 1 is 'memref<?xf32>'}}
exec.kernel @scalar_first rows [4] columns [] (%n: i64, %x: memref<?xf32>) {}

// -----

exec.kernel @too_few_strides rows [4] columns [8] (%x: memref<?xf32>) {
  // expected-error @+1 {{needs a stride for each of the kernel's 2 dimensions}}
  %value = exec.load %x [1] : memref<?xf32>
}

// -----

exec.kernel @vectors rows [4] columns [] () {
  // expected-error @+1 {{is not a scalar op that a kernel may hold}}
  %zeros = arith.constant dense<0.0> : vector<4xf32>
}

// -----

exec.kernel @scan_and_reduce rows [] columns [8] () {
  %index = exec.index [1]
  %total = exec.reduce sum %index : i64
  // expected-error @+1 {{cannot share a kernel with exec.reduce}}
  %running = exec.scan sum %total : i64
}

// -----

exec.kernel @fill rows [8] columns [] (%y: memref<?xi64>) {
  %index = exec.index [1]
  exec.store %index, %y [1] : memref<?xi64>
}

func.func @beyond_the_end(%y: memref<7xi64>) {
  // expected-error @+1 {{has too few elements in operand 0}}
  exec.launch @fill outs(%y : memref<7xi64>)
  return
}

// -----

func.func @unknown_kernel() {
  // expected-error @+1 {{names no kernel: @missing}}
  exec.launch @missing
  return
}

// -----

func.func @no_unit_stride(%x: memref<64xf32>, %y: memref<4xf32>) {
  %c0 = arith.constant 0 : index
  // expected-error @+1 {{with a row or column stride of 1}}
  exec.matmul [1, 1, 2, 2, 2] %x[%c0] [0, 0, 4, 2], %x[%c0] [0, 0, 2, 1]
      into %y[%c0] [0, 0, 2, 1] : memref<64xf32>, memref<64xf32> into memref<4xf32>
  return
}

// -----

spmd.mesh @mesh = <["x"=2]>

func.func @reduction_without_combiner(%x: memref<4xf32>) {
  // expected-error @+1 {{has a combiner exactly if it reduces}}
  exec.collective all_reduce {"x"} on @mesh %x into %x : memref<4xf32> into memref<4xf32>
  return
}

// -----

exec.kernel @band_is_not_last rows [4, 2] columns [8] (%x: memref<?xf32>, %y: memref<?xf32>) {
  %value = exec.load %x [16, 8, 1] : memref<?xf32>
  // expected-error @+1 {{zero strides in just the last row dimensions}}
  exec.sum_rows %value, %y [0, 8, 1] : memref<?xf32>
}
