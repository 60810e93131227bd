// RUN: spmd-check %s --target cpu --print collectives,values | FileCheck %s

// The devices hold 2, 2, 1 and 0 rows, in buffers of two.

// CHECK:      collectives: 1
// CHECK-NEXT:   all_gather {"x"} {{.*}}2x10xf32>
// CHECK-NEXT: result0 = [
// CHECK-SAME: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9],
// CHECK-SAME: [10, 11, 12, 13, 14, 15, 16, 17, 18, 19],
// CHECK-SAME: [20, 21, 22, 23, 24, 25, 26, 27, 28, 29],
// CHECK-SAME: [30, 31, 32, 33, 34, 35, 36, 37, 38, 39],
// CHECK-SAME: [40, 41, 42, 43, 44, 45, 46, 47, 48, 49]]{{$}}

spmd.mesh @mesh = <["x"=4]>

func.func @main(%x: tensor<5x10xf32> {check.value = "iota", spmd.sharding = #spmd.sharding<@mesh, [{"x"}, {}]>})
    -> (tensor<5x10xf32> {spmd.sharding = #spmd.sharding<@mesh, [{}, {}]>}) {
  return %x : tensor<5x10xf32>
}
