// RUN: split-file %s %t
// RUN: not spmd-check %t/unknown.mlir 2>&1 | FileCheck %s --check-prefix UNKNOWN
// RUN: not spmd-check %t/twice.mlir 2>&1 | FileCheck %s --check-prefix TWICE
// RUN: not spmd-check %t/rank.mlir 2>&1 | FileCheck %s --check-prefix RANK
// RUN: spmd-check %t/unused.mlir --target cpu --print values | FileCheck %s --check-prefix UNUSED

// The same mistakes in a plan.
// RUN: not spmd-check %t/unused.mlir --plan '{shard: {arg0: [modle]}}' 2>&1 | FileCheck %s --check-prefix PLAN
// RUN: not spmd-check %t/unused.mlir --plan '{shard: {arg0: [[data, data]]}}' 2>&1 | FileCheck %s --check-prefix PLAN
// RUN: not spmd-check %t/unused.mlir --plan '{shard: {arg0: [data, null]}}' 2>&1 | FileCheck %s --check-prefix PLAN
// PLAN: plan:1:{{[0-9]+}}: error: 'arg0'

//--- unknown.mlir
spmd.mesh @mesh = <["data"=2, "model"=2]>
// UNKNOWN: unknown.mlir:3:{{[0-9]+}}: error: {{.*}}"modle", which the mesh does not have
func.func @main(%x: tensor<4x4xf32> {spmd.sharding = #spmd.sharding<@mesh, [{"modle"}, {}]>}) -> tensor<4x4xf32> {
  return %x : tensor<4x4xf32>
}

//--- twice.mlir
spmd.mesh @mesh = <["data"=2, "model"=2]>
// TWICE: twice.mlir:3:{{[0-9]+}}: error: {{.*}}"data" twice
func.func @main(%x: tensor<4x4xf32> {spmd.sharding = #spmd.sharding<@mesh, [{"data"}, {"data"}]>}) -> tensor<4x4xf32> {
  return %x : tensor<4x4xf32>
}

//--- rank.mlir
spmd.mesh @mesh = <["data"=2, "model"=2]>
// RANK: rank.mlir:3:{{[0-9]+}}: error: argument 0 has rank 2, but its sharding has 1
func.func @main(%x: tensor<4x4xf32> {spmd.sharding = #spmd.sharding<@mesh, [{"data"}]>}) -> tensor<4x4xf32> {
  return %x : tensor<4x4xf32>
}

//--- unused.mlir
spmd.mesh @mesh = <["data"=2, "model"=2]>
// UNUSED: result0 = [0, -1, -2]
func.func @main(%x: tensor<3xf32> {check.value = "iota"},
                %unused: tensor<5xf32> {spmd.sharding = #spmd.sharding<@mesh, [{"model"}]>}) -> tensor<3xf32> {
  %y = nn.neg %x : (tensor<3xf32>) -> tensor<3xf32>
  return %y : tensor<3xf32>
}
