// RUN: spmd-check %s --print collectives | FileCheck %s

// Only the minor half of "y" takes part, though the result names all of it.

// CHECK:      collectives: 1
// CHECK-NEXT:   permute {"x", "y":(2)2}

spmd.mesh @mesh = <["x"=2, "y"=4]>

func.func @main(%x: tensor<4xf32> {spmd.sharding = #spmd.sharding<@mesh, [{"y":(1)2, "x"}]>})
    -> (tensor<4xf32> {spmd.sharding = #spmd.sharding<@mesh, [{"y"}]>}) {
  return %x : tensor<4xf32>
}
