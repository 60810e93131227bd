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

// -----

// expected-error @+1 {{has more than 64 dimensions}}
exec.kernel @deep
    rows [1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1]
    columns [1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1] () {}

// -----

exec.kernel @sum_of_halves rows [4] columns [8] (%x: memref<?xf16>, %y: memref<?xf16>) {
  %value = exec.load %x [8, 1] : memref<?xf16>
  // expected-error @+1 {{takes an f32, and no displacement or mask}}
  exec.sum_rows %value, %y [0, 1] : memref<?xf16>
}

// -----

exec.kernel @fill rows [4] columns [] (%y: memref<?xi64>, %value: i64) {
  exec.store %value, %y [1] : memref<?xi64>
}

func.func @missing_scalar(%y: memref<4xi64>) {
  // expected-error @+1 {{needs 1 arrays and 1 scalars for @fill}}
  exec.launch @fill outs(%y : memref<4xi64>)
  return
}

// -----

exec.kernel @fill rows [4] columns [] (%y: memref<?xi64>, %value: i64) {
  exec.store %value, %y [1] : memref<?xi64>
}

func.func @scalar_from_an_argument(%y: memref<4xi64>, %n: index) {
  // expected-error @+1 {{takes only constants, axis indices and loop counters as scalars}}
  exec.launch @fill outs(%y : memref<4xi64>) scalars(%n)
  return
}

// -----

exec.kernel @fill rows [4] columns [] (%y: memref<?xi64>, %value: i64) {
  exec.store %value, %y [1] : memref<?xi64>
}

func.func @other_elements(%y: memref<4xf32>) {
  %c0 = arith.constant 0 : index
  // expected-error @+1 {{needs elements of 'i64' in operand 0}}
  exec.launch @fill outs(%y : memref<4xf32>) scalars(%c0)
  return
}

// -----

exec.kernel @fill rows [4] columns [] (%y: memref<?xi64>, %value: i64) {
  exec.store %value, %y [1] : memref<?xi64>
}

func.func @written_input(%y: memref<4xi64>) {
  %c0 = arith.constant 0 : index
  // expected-error @+1 {{has an input that the kernel writes: operand 0}}
  exec.launch @fill ins(%y : memref<4xi64>) scalars(%c0)
  return
}

// -----

func.func @three_sizes(%x: memref<4xf32>, %y: memref<4xf32>) {
  %c0 = arith.constant 0 : index
  // expected-error @+1 {{needs five positive sizes}}
  exec.matmul [2, 2, 2] %x[%c0] [0, 0, 2, 1], %x[%c0] [0, 0, 2, 1]
      into %y[%c0] [0, 0, 2, 1] : memref<4xf32>, memref<4xf32> into memref<4xf32>
  return
}

// -----

func.func @empty_product(%x: memref<4xf32>, %y: memref<4xf32>) {
  %c0 = arith.constant 0 : index
  // expected-error @+1 {{needs five positive sizes}}
  exec.matmul [1, 1, 2, 0, 2] %x[%c0] [0, 0, 2, 1], %x[%c0] [0, 0, 2, 1]
      into %y[%c0] [0, 0, 2, 1] : memref<4xf32>, memref<4xf32> into memref<4xf32>
  return
}

// -----

func.func @bias_without_offset(%x: memref<4xf32>) {
  %c0 = arith.constant 0 : index
  // expected-error @+1 {{needs a bias and its offset together}}
  "exec.matmul"(%x, %c0, %x, %c0, %x, %x, %c0) <{
    sizes = array<i64: 1, 1, 2, 2, 2>, lhs_strides = array<i64: 0, 0, 2, 1>,
    rhs_strides = array<i64: 0, 0, 2, 1>, output_strides = array<i64: 0, 0, 2, 1>,
    operandSegmentSizes = array<i32: 1, 1, 1, 1, 1, 0, 1, 1>
  }> : (memref<4xf32>, index, memref<4xf32>, index, memref<4xf32>, memref<4xf32>, index) -> ()
  return
}

// -----

func.func @offset_from_an_argument(%x: memref<4xf32>, %y: memref<4xf32>, %n: index) {
  %c0 = arith.constant 0 : index
  // expected-error @+1 {{needs offsets that are linear in axis indices and loop counters}}
  exec.matmul [1, 1, 2, 2, 2] %x[%n] [0, 0, 2, 1], %x[%c0] [0, 0, 2, 1]
      into %y[%c0] [0, 0, 2, 1] : memref<4xf32>, memref<4xf32> into memref<4xf32>
  return
}

// -----

func.func @narrower_output(%x: memref<4xf32>, %y: memref<4xf16>) {
  %c0 = arith.constant 0 : index
  // expected-error @+1 {{multiplies floats of one type, into that type or f32}}
  exec.matmul [1, 1, 2, 2, 2] %x[%c0] [0, 0, 2, 1], %x[%c0] [0, 0, 2, 1]
      into %y[%c0] [0, 0, 2, 1] : memref<4xf32>, memref<4xf32> into memref<4xf16>
  return
}

// -----

func.func @call_without_shapes(%x: memref<4xf32>) {
  // expected-error @+1 {{needs a shape for each input and output}}
  exec.call "my.op" "f" in "my.so" outs(%x : memref<4xf32>) shapes [] splits [] given {}
  return
}

// -----

func.func @split_without_position(%x: memref<4xf32>) {
  // expected-error @+1 {{needs three numbers in 'splits' for each position}}
  exec.call "my.op" "f" in "my.so" outs(%x : memref<4xf32>) shapes [array<i64: 8>] splits [0, 0, 4] given {}
  return
}

// -----

func.func @position_from_an_argument(%x: memref<4xf32>, %n: index) {
  // expected-error @+1 {{takes only axis indices and loop counters as positions}}
  exec.call "my.op" "f" in "my.so" outs(%x : memref<4xf32>) shapes [array<i64: 8>] splits [0, 0, 4] at(%n) given {}
  return
}

// -----

func.func @message_without_source(%x: memref<4xf32>) {
  // expected-error @+1 {{needs one source for each message}}
  exec.transfer with 1 send(%x : memref<4xf32>) {sources = []}
  return
}

// -----

func.func @short_constant() {
  // expected-error @+1 {{needs dense elements that fill its type}}
  %c = exec.constant dense<[1.0, 2.0]> : tensor<2xf32> as memref<4xf32>
  return
}

// -----

func.func @two_conditions(%x: memref<2xi1>) {
  // expected-error @+1 {{reads one i1}}
  %c = exec.condition %x : memref<2xi1>
  scf.if %c {
  }
  return
}

// -----

func.func @condition_without_branch(%x: memref<i1>) {
  // expected-error @+1 {{must be followed by its only user, a scf.if}}
  %c = exec.condition %x : memref<i1>
  return
}

// -----

exec.kernel @count_varies rows [4] columns [] (%counts: memref<?xi32>) {
  %count = exec.load %counts [1] : memref<?xi32>
  // expected-error @+1 {{needs a count that is loaded from one fixed element}}
  exec.limit %count times 1
}

// -----

exec.kernel @a_check_sees_all_rows rows [4] columns [] (%counts: memref<?xi32>, %flags: memref<?xi1>) {
  %count = exec.load %counts [0] : memref<?xi32>
  // expected-error @+1 {{cannot share a kernel with exec.check}}
  exec.limit %count times 2
  %flag = exec.load %flags [1] : memref<?xi1>
  exec.check %flag, "no"
}

// -----

spmd.mesh @mesh = <["x"=2]>
func.func @half_a_row(%x: memref<6xf32>, %y: memref<8xf32>, %counts: memref<2xi32>) {
  // expected-error @+1 {{needs an input and an output of whole rows}}
  exec.ragged_all_to_all {"x"} on @mesh width 4 %x sent %counts received %counts into %y
      : memref<6xf32>, memref<2xi32>, memref<2xi32> into memref<8xf32>
  return
}
