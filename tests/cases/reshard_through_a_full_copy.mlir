// RUN: spmd-check %s --target cpu --print collectives,largest | FileCheck %s --implicit-check-not all_gather

// A shard has 512 of the 4096 elements, before and after.

// CHECK: largest tensor: 512 elements

spmd.mesh @mesh = <["x"=4, "y"=2]>

func.func @main(%x: tensor<16x16x16xf32> {spmd.sharding = #spmd.sharding<@mesh, [{"y"}, {}, {"x"}]>})
    -> (tensor<16x16x16xf32> {spmd.sharding = #spmd.sharding<@mesh, [{}, {"x", "y"}, {}]>}) {
  return %x : tensor<16x16x16xf32>
}
