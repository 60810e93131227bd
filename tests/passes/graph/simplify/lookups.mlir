// RUN: spmd-opt %s --nn-simplify | FileCheck %s

// CHECK-LABEL: @slots_of_the_result
// CHECK-NEXT: nn.routed_einsum "th,aih->tki" %arg0, %arg1 by "tk->a" %arg2
// CHECK-NEXT: return
func.func @slots_of_the_result(%x: tensor<6x8xf32>, %w: tensor<4x5x8xf32>, %ids: tensor<6x2xi64>) -> tensor<6x2x5xf32> {
  %table = nn.reshape %w : (tensor<4x5x8xf32>) -> tensor<4x40xf32>
  %rows = nn.embedding %table, %ids : (tensor<4x40xf32>, tensor<6x2xi64>) -> tensor<6x2x40xf32>
  %copies = nn.reshape %rows : (tensor<6x2x40xf32>) -> tensor<6x2x5x8xf32>
  %y = nn.einsum "th,tkih->tki" %x, %copies : (tensor<6x8xf32>, tensor<6x2x5x8xf32>) -> tensor<6x2x5xf32>
  return %y : tensor<6x2x5xf32>
}

// CHECK-LABEL: @one_expert_for_each_row_of_a_batched_product
// CHECK:      nn.routed_einsum "Ak,amk->Am" %{{.*}}, %arg1 by "Ac->a" {{.*}}, tensor<6x1xi64>) -> tensor<6x5xf32>
// CHECK-NOT:  nn.gather
func.func @one_expert_for_each_row_of_a_batched_product(%x: tensor<6x8x1xf32>, %w: tensor<4x5x8xf32>, %ids: tensor<6xi64>) -> tensor<6x5x1xf32> {
  %at = nn.broadcast %ids dims [0] : (tensor<6xi64>) -> tensor<6x5x8xi64>
  %copies = nn.gather %w, %at dim 0 : (tensor<4x5x8xf32>, tensor<6x5x8xi64>) -> tensor<6x5x8xf32>
  %y = nn.matmul %copies, %x : (tensor<6x5x8xf32>, tensor<6x8x1xf32>) -> tensor<6x5x1xf32>
  return %y : tensor<6x5x1xf32>
}

// CHECK-LABEL: @a_matrix_that_a_whole_sequence_shares_is_copied
// CHECK-NOT: nn.routed_einsum
// CHECK:     nn.matmul
func.func @a_matrix_that_a_whole_sequence_shares_is_copied(%x: tensor<6x7x5xf32>, %w: tensor<4x5x8xf32>, %ids: tensor<6xi64>) -> tensor<6x7x8xf32> {
  %at = nn.broadcast %ids dims [0] : (tensor<6xi64>) -> tensor<6x5x8xi64>
  %copies = nn.gather %w, %at dim 0 : (tensor<4x5x8xf32>, tensor<6x5x8xi64>) -> tensor<6x5x8xf32>
  %y = nn.matmul %x, %copies : (tensor<6x7x5xf32>, tensor<6x5x8xf32>) -> tensor<6x7x8xf32>
  return %y : tensor<6x7x8xf32>
}

// CHECK-LABEL: @vectors_are_looked_up
// CHECK-NEXT: nn.embedding
// CHECK-NEXT: nn.einsum
func.func @vectors_are_looked_up(%x: tensor<6x8xf32>, %w: tensor<100x8xf32>, %ids: tensor<6x2xi64>) -> tensor<6x2xf32> {
  %rows = nn.embedding %w, %ids : (tensor<100x8xf32>, tensor<6x2xi64>) -> tensor<6x2x8xf32>
  %y = nn.einsum "th,tkh->tk" %x, %rows : (tensor<6x8xf32>, tensor<6x2x8xf32>) -> tensor<6x2xf32>
  return %y : tensor<6x2xf32>
}

// CHECK-LABEL: @a_choice_is_never_negative
// CHECK-NEXT: %{{.*}}, %[[IDS:.*]] = nn.top_k
// CHECK-NEXT: return %[[IDS]]
func.func @a_choice_is_never_negative(%x: tensor<6x4xf32>) -> tensor<6x2xi64> {
  %best, %ids = nn.top_k %x dim 1 : (tensor<6x4xf32>) -> (tensor<6x2xf32>, tensor<6x2xi64>)
  %zero = nn.constant dense<0> : tensor<i64>
  %four = nn.constant dense<4> : tensor<i64>
  %negative = nn.compare lt %ids, %zero : (tensor<6x2xi64>, tensor<i64>) -> tensor<6x2xi1>
  %wrapped = nn.add %ids, %four : (tensor<6x2xi64>, tensor<i64>) -> tensor<6x2xi64>
  %y = nn.select %negative, %wrapped, %ids : (tensor<6x2xi1>, tensor<6x2xi64>, tensor<6x2xi64>) -> tensor<6x2xi64>
  return %y : tensor<6x2xi64>
}
