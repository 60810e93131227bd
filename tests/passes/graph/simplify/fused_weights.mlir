// RUN: spmd-opt %s --nn-simplify | FileCheck %s

spmd.mesh @mesh = <["model"=2]>

// CHECK-LABEL: @weight_and_bias
// CHECK-SAME: %arg1: tensor<8x3x4xf32> {spmd.user_dims = array<i64: 0, 2>, spmd.user_shape = array<i64: 8, 12>}
// CHECK-SAME: %arg2: tensor<3x4xf32> {spmd.user_dims = array<i64: 1>, spmd.user_shape = array<i64: 12>}
// CHECK-NEXT: %[[PRODUCT:.*]] = nn.einsum "mk,kan->man" %arg0, %arg1
// CHECK-NEXT: %[[ALL:.*]] = nn.add %[[PRODUCT]], %arg2
// CHECK-NEXT: nn.slice %[[ALL]] dim 1 from 0 to 1
// CHECK-NEXT: nn.reshape {{.*}} -> tensor<5x4xf32>
// CHECK-NEXT: nn.slice %[[ALL]] dim 1 from 2 to 3
func.func @weight_and_bias(%x: tensor<5x8xf32>, %w: tensor<8x12xf32>, %b: tensor<12xf32>) -> (tensor<5x4xf32>, tensor<5x4xf32>) {
  %product = nn.matmul %x, %w : (tensor<5x8xf32>, tensor<8x12xf32>) -> tensor<5x12xf32>
  %all = nn.add %product, %b : (tensor<5x12xf32>, tensor<12xf32>) -> tensor<5x12xf32>
  %q = nn.slice %all dim 1 from 0 to 4 : (tensor<5x12xf32>) -> tensor<5x4xf32>
  %v = nn.slice %all dim 1 from 8 to 12 : (tensor<5x12xf32>) -> tensor<5x4xf32>
  return %q, %v : tensor<5x4xf32>, tensor<5x4xf32>
}

// CHECK-LABEL: @annotation_applies_to_each_part
// CHECK-SAME: %arg1: tensor<2x6x8xf32> {spmd.sharding = #spmd.sharding<@mesh, [{}, {"model"}, {}]>, spmd.user_dims = array<i64: 1, 2>
func.func @annotation_applies_to_each_part(%x: tensor<5x8xf32>, %w: tensor<12x8xf32> {spmd.sharding = #spmd.sharding<@mesh, [{"model"}, {}]>}) -> tensor<5x6xf32> {
  %all = nn.einsum "bk,nk->bn" %x, %w : (tensor<5x8xf32>, tensor<12x8xf32>) -> tensor<5x12xf32>
  %gate = nn.slice %all dim 1 from 0 to 6 : (tensor<5x12xf32>) -> tensor<5x6xf32>
  %up = nn.slice %all dim 1 from 6 to 12 : (tensor<5x12xf32>) -> tensor<5x6xf32>
  %y = nn.mul %gate, %up : (tensor<5x6xf32>, tensor<5x6xf32>) -> tensor<5x6xf32>
  return %y : tensor<5x6xf32>
}

// CHECK-LABEL: @unequal_parts_of_an_input
// CHECK-SAME: %arg1: tensor<8x12xf32>)
func.func @unequal_parts_of_an_input(%x: tensor<5x8xf32>, %w: tensor<8x12xf32>) -> (tensor<5x4xf32>, tensor<5x8xf32>) {
  %all = nn.matmul %x, %w : (tensor<5x8xf32>, tensor<8x12xf32>) -> tensor<5x12xf32>
  %q = nn.slice %all dim 1 from 0 to 4 : (tensor<5x12xf32>) -> tensor<5x4xf32>
  %rest = nn.slice %all dim 1 from 4 to 12 : (tensor<5x12xf32>) -> tensor<5x8xf32>
  return %q, %rest : tensor<5x4xf32>, tensor<5x8xf32>
}

// CHECK-LABEL: @unequal_parts_are_interleaved
// CHECK-SAME: %arg1: tensor<8x2x6xf32>
// CHECK-SAME: [{}, {"model"}, {}]>, spmd.user_dims = array<i64: 0, 1>, spmd.user_parts = array<i64: 8, 2, 2>, spmd.user_shape = array<i64: 8, 12>
// CHECK-NEXT: %[[ALL:.*]] = nn.einsum "mk,kan->man"
// CHECK-NEXT: nn.slice %[[ALL]] dim 2 from 0 to 4
// CHECK-NEXT: nn.reshape {{.*}} -> tensor<5x8xf32>
// CHECK-NEXT: nn.slice %[[ALL]] dim 2 from 5 to 6
func.func @unequal_parts_are_interleaved(%x: tensor<5x8xf32>, %w: tensor<8x12xf32> {spmd.role = "parameter", spmd.sharding = #spmd.sharding<@mesh, [{}, {"model"}]>}) -> (tensor<5x8xf32>, tensor<5x2xf32>) {
  %all = nn.matmul %x, %w : (tensor<5x8xf32>, tensor<8x12xf32>) -> tensor<5x12xf32>
  %q = nn.slice %all dim 1 from 0 to 8 : (tensor<5x12xf32>) -> tensor<5x8xf32>
  %v = nn.slice %all dim 1 from 10 to 12 : (tensor<5x12xf32>) -> tensor<5x2xf32>
  return %q, %v : tensor<5x8xf32>, tensor<5x2xf32>
}

// CHECK-LABEL: @unsplit_parts_keep_their_order
// CHECK-SAME: %arg1: tensor<8x12xf32>
func.func @unsplit_parts_keep_their_order(%x: tensor<5x8xf32>, %w: tensor<8x12xf32> {spmd.role = "parameter", spmd.sharding = #spmd.sharding<@mesh, [{"model"}, {}]>}) -> (tensor<5x8xf32>, tensor<5x2xf32>) {
  %all = nn.matmul %x, %w : (tensor<5x8xf32>, tensor<8x12xf32>) -> tensor<5x12xf32>
  %q = nn.slice %all dim 1 from 0 to 8 : (tensor<5x12xf32>) -> tensor<5x8xf32>
  %v = nn.slice %all dim 1 from 10 to 12 : (tensor<5x12xf32>) -> tensor<5x2xf32>
  return %q, %v : tensor<5x8xf32>, tensor<5x2xf32>
}

// CHECK-LABEL: @parts_behind_a_reshape_and_a_transpose
// CHECK-SAME: %arg1: tensor<8x2x12xf32> {spmd.user_dims = array<i64: 0, 2>, spmd.user_shape = array<i64: 8, 24>}
// CHECK: nn.transpose {{.*}} -> tensor<2x1x3x5x4xf32>
func.func @parts_behind_a_reshape_and_a_transpose(%x: tensor<5x8xf32>, %w: tensor<8x24xf32>) -> (tensor<1x3x5x4xf32>, tensor<1x3x5x4xf32>) {
  %all = nn.matmul %x, %w : (tensor<5x8xf32>, tensor<8x24xf32>) -> tensor<5x24xf32>
  %heads = nn.reshape %all : (tensor<5x24xf32>) -> tensor<5x2x3x4xf32>
  %pair = nn.transpose %heads [1, 2, 0, 3] : (tensor<5x2x3x4xf32>) -> tensor<2x3x5x4xf32>
  %k = nn.slice %pair dim 0 from 0 to 1 : (tensor<2x3x5x4xf32>) -> tensor<1x3x5x4xf32>
  %v = nn.slice %pair dim 0 from 1 to 2 : (tensor<2x3x5x4xf32>) -> tensor<1x3x5x4xf32>
  return %k, %v : tensor<1x3x5x4xf32>, tensor<1x3x5x4xf32>
}

// CHECK-LABEL: func private @callee_keeps_its_type
// CHECK-SAME: %arg1: tensor<8x12xf32>)
func.func private @callee_keeps_its_type(%x: tensor<5x8xf32>, %w: tensor<8x12xf32>) -> tensor<5x6xf32> {
  %all = nn.matmul %x, %w : (tensor<5x8xf32>, tensor<8x12xf32>) -> tensor<5x12xf32>
  %gate = nn.slice %all dim 1 from 0 to 6 : (tensor<5x12xf32>) -> tensor<5x6xf32>
  %up = nn.slice %all dim 1 from 6 to 12 : (tensor<5x12xf32>) -> tensor<5x6xf32>
  %y = nn.mul %gate, %up : (tensor<5x6xf32>, tensor<5x6xf32>) -> tensor<5x6xf32>
  return %y : tensor<5x6xf32>
}

func.func @caller(%x: tensor<5x8xf32>, %w: tensor<8x12xf32>) -> tensor<5x6xf32> {
  %y = call @callee_keeps_its_type(%x, %w) : (tensor<5x8xf32>, tensor<8x12xf32>) -> tensor<5x6xf32>
  return %y : tensor<5x6xf32>
}

// CHECK-LABEL: @experts_whose_parts_alternate
// CHECK-SAME: %arg1: tensor<4x8x5x2xf32> {spmd.user_dims = array<i64: 0, 1, 2>, spmd.user_shape = array<i64: 4, 8, 10>}
// CHECK-SAME: %arg2: tensor<4x5x2xf32> {spmd.user_dims = array<i64: 0, 1>, spmd.user_shape = array<i64: 4, 10>}
// CHECK:      nn.routed_einsum "th,ehai->tkai"
// CHECK-NEXT: nn.routed_einsum "tk,eai->tkai"
// CHECK-NEXT: %[[ALL:.*]] = nn.add
// CHECK-NEXT: nn.slice %[[ALL]] dim 3 from 0 to 1 :
// CHECK:      nn.slice %[[ALL]] dim 3 from 1 to 2 :
func.func @experts_whose_parts_alternate(%x: tensor<6x8xf32>, %w: tensor<4x8x10xf32>, %b: tensor<4x10xf32>, %ids: tensor<6x2xi64>) -> (tensor<6x2x5xf32>, tensor<6x2x5xf32>) {
  %ones = nn.constant dense<1.0> : tensor<6x2xf32>
  %product = nn.routed_einsum "th,ehi->tki" %x, %w by "tk->e" %ids : (tensor<6x8xf32>, tensor<4x8x10xf32>, tensor<6x2xi64>) -> tensor<6x2x10xf32>
  %bias = nn.routed_einsum "tk,ei->tki" %ones, %b by "tk->e" %ids : (tensor<6x2xf32>, tensor<4x10xf32>, tensor<6x2xi64>) -> tensor<6x2x10xf32>
  %all = nn.add %product, %bias : (tensor<6x2x10xf32>, tensor<6x2x10xf32>) -> tensor<6x2x10xf32>
  %gate = nn.slice %all dim 2 from 0 to 10 step 2 : (tensor<6x2x10xf32>) -> tensor<6x2x5xf32>
  %up = nn.slice %all dim 2 from 1 to 10 step 2 : (tensor<6x2x10xf32>) -> tensor<6x2x5xf32>
  return %gate, %up : tensor<6x2x5xf32>, tensor<6x2x5xf32>
}
