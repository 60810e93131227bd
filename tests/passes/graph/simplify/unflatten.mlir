// RUN: spmd-opt %s --nn-simplify | FileCheck %s --implicit-check-not=nn.reshape

// CHECK-LABEL: @product_bias_and_activation
// CHECK:      nn.matmul %arg0, %arg1 : {{.*}} -> tensor<5x17x4xf32>
// CHECK-NEXT: nn.add {{.*}} -> tensor<5x17x4xf32>
// CHECK-NEXT: nn.relu {{.*}} -> tensor<5x17x4xf32>
func.func @product_bias_and_activation(%x: tensor<5x17x8xf32>, %w: tensor<8x4xf32>, %b: tensor<4xf32>) -> tensor<5x17x4xf32> {
  %rows = nn.reshape %x : (tensor<5x17x8xf32>) -> tensor<85x8xf32>
  %product = nn.matmul %rows, %w : (tensor<85x8xf32>, tensor<8x4xf32>) -> tensor<85x4xf32>
  %biased = nn.add %product, %b : (tensor<85x4xf32>, tensor<4xf32>) -> tensor<85x4xf32>
  %active = nn.relu %biased : (tensor<85x4xf32>) -> tensor<85x4xf32>
  %y = nn.reshape %active : (tensor<85x4xf32>) -> tensor<5x17x4xf32>
  return %y : tensor<5x17x4xf32>
}

// CHECK-LABEL: @heads_stay_merged
// CHECK:      %[[X:.*]] = nn.reshape %arg0 : {{.*}} -> tensor<5x17x8xf32>
// CHECK-NEXT: nn.einsum "bak,nk->ban" %[[X]], %arg1
func.func @heads_stay_merged(%x: tensor<5x17x2x4xf32>, %w: tensor<4x8xf32>) -> tensor<5x17x4xf32> {
  %rows = nn.reshape %x : (tensor<5x17x2x4xf32>) -> tensor<85x8xf32>
  %product = nn.einsum "bk,nk->bn" %rows, %w : (tensor<85x8xf32>, tensor<4x8xf32>) -> tensor<85x4xf32>
  %y = nn.reshape %product : (tensor<85x4xf32>) -> tensor<5x17x4xf32>
  return %y : tensor<5x17x4xf32>
}

// CHECK-LABEL: @loss
// CHECK-NEXT: nn.cross_entropy mean %arg0, %arg1 : {{.*}} -> (tensor<f32>, tensor<5x17xf32>)
func.func @loss(%logits: tensor<5x17x7xf32>, %labels: tensor<5x17xi64>) -> tensor<f32> {
  %rows = nn.reshape %logits : (tensor<5x17x7xf32>) -> tensor<85x7xf32>
  %flat = nn.reshape %labels : (tensor<5x17xi64>) -> tensor<85xi64>
  %loss, %lse = nn.cross_entropy mean %rows, %flat : (tensor<85x7xf32>, tensor<85xi64>) -> (tensor<f32>, tensor<85xf32>)
  return %loss : tensor<f32>
}

// CHECK-LABEL: @dimension_numbers_follow
// CHECK-NEXT: nn.layer_norm %arg0 axis 2
// CHECK-NEXT: nn.softmax %{{.*}} dim 2
// CHECK-NEXT: nn.reduce sum %{{.*}} dims [0, 1]
func.func @dimension_numbers_follow(%x: tensor<5x17x8xf32>) -> tensor<8xf32> {
  %rows = nn.reshape %x : (tensor<5x17x8xf32>) -> tensor<85x8xf32>
  %y, %mean, %rstd = nn.layer_norm %rows axis 1 : (tensor<85x8xf32>) -> (tensor<85x8xf32>, tensor<85xf32>, tensor<85xf32>)
  %p = nn.softmax %y dim 1 : (tensor<85x8xf32>) -> tensor<85x8xf32>
  %sum = nn.reduce sum %p dims [0] : (tensor<85x8xf32>) -> tensor<8xf32>
  return %sum : tensor<8xf32>
}

// CHECK-LABEL: @batch_and_heads_of_a_batched_product
// CHECK-NEXT: nn.einsum "abmk,abnk->abmn" %arg0, %arg1
func.func @batch_and_heads_of_a_batched_product(%q: tensor<5x2x7x4xf32>, %k: tensor<5x2x7x4xf32>) -> tensor<5x2x7x7xf32> {
  %0 = nn.reshape %q : (tensor<5x2x7x4xf32>) -> tensor<10x7x4xf32>
  %1 = nn.reshape %k : (tensor<5x2x7x4xf32>) -> tensor<10x7x4xf32>
  %2 = nn.einsum "amk,ank->amn" %0, %1 : (tensor<10x7x4xf32>, tensor<10x7x4xf32>) -> tensor<10x7x7xf32>
  %3 = nn.reshape %2 : (tensor<10x7x7xf32>) -> tensor<5x2x7x7xf32>
  return %3 : tensor<5x2x7x7xf32>
}

// CHECK-LABEL: @op_across_rows_stays_flat
// CHECK-NEXT: nn.reshape
// CHECK-NEXT: nn.softmax %{{.*}} dim 0 : (tensor<85x8xf32>)
func.func @op_across_rows_stays_flat(%x: tensor<5x17x8xf32>) -> tensor<85x8xf32> {
  %rows = nn.reshape %x : (tensor<5x17x8xf32>) -> tensor<85x8xf32>
  %p = nn.softmax %rows dim 0 : (tensor<85x8xf32>) -> tensor<85x8xf32>
  return %p : tensor<85x8xf32>
}

// CHECK-LABEL: @operands_merged_differently
// CHECK-NEXT: %[[Y:.*]] = nn.reshape %arg1 : {{.*}} -> tensor<2x6xf32>
// CHECK-NEXT: %[[SUM:.*]] = nn.add %arg0, %[[Y]]
// CHECK-NEXT: nn.reshape %[[SUM]] : {{.*}} -> tensor<12xf32>
func.func @operands_merged_differently(%x: tensor<2x6xf32>, %y: tensor<3x4xf32>) -> tensor<12xf32> {
  %0 = nn.reshape %x : (tensor<2x6xf32>) -> tensor<12xf32>
  %1 = nn.reshape %y : (tensor<3x4xf32>) -> tensor<12xf32>
  %2 = nn.add %0, %1 : (tensor<12xf32>, tensor<12xf32>) -> tensor<12xf32>
  return %2 : tensor<12xf32>
}

// CHECK-LABEL: @router_and_experts
// CHECK-NEXT: %{{.*}}, %[[IDS:.*]] = nn.top_k %arg1 dim 2
// CHECK-NEXT: nn.routed_einsum "tah,eih->tai" %arg0, %arg2 by "tak->e" %[[IDS]]
func.func @router_and_experts(%x: tensor<5x17x8xf32>, %scores: tensor<5x17x4xf32>, %w: tensor<4x3x8xf32>) -> tensor<5x17x3xf32> {
  %rows = nn.reshape %x : (tensor<5x17x8xf32>) -> tensor<85x8xf32>
  %flat = nn.reshape %scores : (tensor<5x17x4xf32>) -> tensor<85x4xf32>
  %best, %ids = nn.top_k %flat dim 1 : (tensor<85x4xf32>) -> (tensor<85x2xf32>, tensor<85x2xi64>)
  %sum = nn.routed_einsum "th,eih->ti" %rows, %w by "tk->e" %ids : (tensor<85x8xf32>, tensor<4x3x8xf32>, tensor<85x2xi64>) -> tensor<85x3xf32>
  %y = nn.reshape %sum : (tensor<85x3xf32>) -> tensor<5x17x3xf32>
  return %y : tensor<5x17x3xf32>
}

// CHECK-LABEL: @groups_of_experts
// CHECK-NEXT: nn.reshape %arg0 : {{.*}} -> tensor<5x17x2x4xf32>
// CHECK-NEXT: nn.reduce max %{{.*}} dims [3]
// CHECK-NEXT: nn.broadcast %{{.*}} dims [0, 1, 2] : {{.*}} -> tensor<5x17x2x4xf32>
// CHECK-NEXT: nn.reshape {{.*}} -> tensor<5x17x8xf32>
func.func @groups_of_experts(%x: tensor<5x17x8xf32>) -> tensor<5x17x8xf32> {
  %groups = nn.reshape %x : (tensor<5x17x8xf32>) -> tensor<85x2x4xf32>
  %best = nn.reduce max %groups dims [2] : (tensor<85x2x4xf32>) -> tensor<85x2xf32>
  %each = nn.broadcast %best dims [0, 1] : (tensor<85x2xf32>) -> tensor<85x2x4xf32>
  %y = nn.reshape %each : (tensor<85x2x4xf32>) -> tensor<5x17x8xf32>
  return %y : tensor<5x17x8xf32>
}

// CHECK-LABEL: @each_token_counts_its_choices
// CHECK:      nn.scatter_reduce sum {{.*}} dim 2 : {{.*}} -> tensor<5x17x4xi64>
// CHECK-NEXT: nn.reduce sum %{{.*}} dims [0, 1]
func.func @each_token_counts_its_choices(%scores: tensor<5x17x4xf32>, %counts: tensor<4xi64>) -> tensor<4xi64> {
  %best, %ids = nn.top_k %scores dim 2 : (tensor<5x17x4xf32>) -> (tensor<5x17x2xf32>, tensor<5x17x2xi64>)
  %flat = nn.reshape %ids : (tensor<5x17x2xi64>) -> tensor<170xi64>
  %ones = nn.constant dense<1> : tensor<170xi64>
  %y = nn.scatter_reduce sum %counts, %flat, %ones dim 0 : (tensor<4xi64>, tensor<170xi64>, tensor<170xi64>) -> tensor<4xi64>
  return %y : tensor<4xi64>
}

// CHECK-LABEL: @a_large_histogram_stays_flat
// CHECK:      nn.reshape
// CHECK-NEXT: nn.scatter_reduce sum {{.*}} dim 0
func.func @a_large_histogram_stays_flat(%ids: tensor<5x17xi64>, %counts: tensor<1000xi64>) -> tensor<1000xi64> {
  %ones = nn.constant dense<1> : tensor<85xi64>
  %flat = nn.reshape %ids : (tensor<5x17xi64>) -> tensor<85xi64>
  %y = nn.scatter_reduce sum %counts, %flat, %ones dim 0 : (tensor<1000xi64>, tensor<85xi64>, tensor<85xi64>) -> tensor<1000xi64>
  return %y : tensor<1000xi64>
}

// CHECK-LABEL: @rows_of_several_layers
// CHECK-COUNT-2: nn.reshape {{.*}} -> tensor<1x5x17x4xf32>
// CHECK-NEXT:    nn.concat
// CHECK-NEXT:    nn.reduce mean %{{.*}} dims [0, 1, 2]
func.func @rows_of_several_layers(%a: tensor<5x17x4xf32>, %b: tensor<5x17x4xf32>) -> tensor<4xf32> {
  %0 = nn.reshape %a : (tensor<5x17x4xf32>) -> tensor<85x4xf32>
  %1 = nn.reshape %b : (tensor<5x17x4xf32>) -> tensor<85x4xf32>
  %all = nn.concat %0, %1 dim 0 : (tensor<85x4xf32>, tensor<85x4xf32>) -> tensor<170x4xf32>
  %y = nn.reduce mean %all dims [0] : (tensor<170x4xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// CHECK-LABEL: @check
// CHECK-NEXT: nn.check %arg0
func.func @check(%x: tensor<5x17xi1>) {
  %flat = nn.reshape %x : (tensor<5x17xi1>) -> tensor<85xi1>
  nn.check %flat, "it is false" : tensor<85xi1>
  return
}
