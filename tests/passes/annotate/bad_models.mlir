// RUN: echo '{mesh: {x: 2}, shard: {w: [x]}}' > %t.yaml
// RUN: not spmd-opt %s --split-input-file --spmd-annotate=plan=%t.yaml 2>&1 | FileCheck %s

// CHECK: error: @main is partitioned already; a plan applies to the program for one device
func.func @main(%w: tensor<4xf32> {spmd.name = "w"}) attributes {spmd.partitioned} {
  return
}

// -----

// CHECK: .yaml:1:24: error: 'w' has no dimension 1, which its 'spmd.user_dims' names
func.func @main(%w: tensor<4xf32> {spmd.name = "w", spmd.user_dims = array<i64: 1>}) {
  return
}
