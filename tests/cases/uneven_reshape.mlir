// RUN: spmd-check %s --target cpu --print collectives,values | FileCheck %s
// RUN: spmd-check %s --target cpu --print collectives,values --plan '{shard: {result0: [x]}}' | FileCheck %s

// Shards of 512, 512, 512 and 0 elements are not the four shards of 384 that a
// split of the result has.

// CHECK: result0 = [0, 1, 2, {{.*}}, 383, 384, {{.*}}, 511, 512, {{.*}}, 1534, 1535]

spmd.mesh @mesh = <["x"=4]>

func.func @main(%x: tensor<6x256xf32> {check.value = "iota", spmd.sharding = #spmd.sharding<@mesh, [{"x"}, {}]>})
    -> tensor<1536xf32> {
  %flat = nn.reshape %x : (tensor<6x256xf32>) -> tensor<1536xf32>
  return %flat : tensor<1536xf32>
}
