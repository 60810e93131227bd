// RUN: spmd-opt %s --split-input-file --spmd-pipeline=strict --verify-diagnostics | FileCheck %s

spmd.mesh @mesh = <["x"=4]>

// CHECK-LABEL: @dynamic_batch_beside_a_split_dimension
// CHECK-NOT:  spmd.all
// CHECK:      tensor.empty(%{{.*}}) : tensor<?x2xf32>
// CHECK-NEXT: linalg.fill
// CHECK-NEXT: linalg.matmul
// CHECK-NEXT: tensor.expand_shape {{.*}} output_shape [%{{.*}}, 1, 2] : tensor<?x2xf32> into tensor<?x1x2xf32>
// CHECK-NEXT: return
func.func @dynamic_batch_beside_a_split_dimension(
    %x: tensor<?x4xf32>,
    %w: tensor<4x8xf32> {spmd.sharding = #spmd.sharding<@mesh, [{}, {"x"}]>}) -> tensor<?x4x2xf32> {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %batch = tensor.dim %x, %c0 : tensor<?x4xf32>
  %empty = tensor.empty(%batch) : tensor<?x8xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<?x8xf32>) -> tensor<?x8xf32>
  %0 = linalg.matmul ins(%x, %w : tensor<?x4xf32>, tensor<4x8xf32>) outs(%zeros : tensor<?x8xf32>) -> tensor<?x8xf32>
  %1 = tensor.expand_shape %0 [[0], [1, 2]] output_shape [%batch, 4, 2] : tensor<?x8xf32> into tensor<?x4x2xf32>
  return %1 : tensor<?x4x2xf32>
}

// CHECK-LABEL: @split_ends_where_a_size_is_forgotten
// CHECK-NEXT: spmd.all_gather {"x"}
// CHECK-NEXT: tensor.cast %{{.*}} : tensor<8xf32> to tensor<?xf32>
func.func @split_ends_where_a_size_is_forgotten(
    %x: tensor<8xf32> {spmd.sharding = #spmd.sharding<@mesh, [{"x"}]>}) -> tensor<?xf32> {
  %0 = tensor.cast %x : tensor<8xf32> to tensor<?xf32>
  return %0 : tensor<?xf32>
}

// -----

spmd.mesh @mesh = <["x"=4]>

// expected-error @below {{argument 0 splits dimension 0, whose size is dynamic}}
func.func @argument(%x: tensor<?xf32> {spmd.sharding = #spmd.sharding<@mesh, [{"x"}]>}) {
  return
}

// -----

spmd.mesh @mesh = <["x"=4]>

func.func @constraint(%x: tensor<?xf32>) -> tensor<?xf32> {
  // expected-error @below {{splits dimension 0, whose size is dynamic}}
  %0 = spmd.constraint %x <@mesh, [{"x"}]> : tensor<?xf32>
  return %0 : tensor<?xf32>
}

// -----

spmd.mesh @mesh = <["x"=4]>

func.func @collective(%x: tensor<?xf32>) -> tensor<?xf32> {
  // expected-error @below {{works on dimension 0, whose size is dynamic}}
  %0 = spmd.all_slice {"x"} %x dim 0 on @mesh : tensor<?xf32> -> tensor<?xf32>
  return %0 : tensor<?xf32>
}
