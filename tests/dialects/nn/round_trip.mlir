// RUN: spmd-opt %s | spmd-opt | FileCheck %s
// RUN: spmd-opt %s --mlir-print-op-generic | spmd-opt | FileCheck %s

// CHECK-LABEL: @elementwise
func.func @elementwise(%x: tensor<4x1xf32>, %y: tensor<8xf32>, %key: tensor<i64>) {
  // CHECK: nn.add %arg0, %arg1 : (tensor<4x1xf32>, tensor<8xf32>) -> tensor<4x8xf32>
  %0 = nn.add %x, %y : (tensor<4x1xf32>, tensor<8xf32>) -> tensor<4x8xf32>
  // CHECK: nn.compare lt %arg0, %arg1
  %1 = nn.compare lt %x, %y : (tensor<4x1xf32>, tensor<8xf32>) -> tensor<4x8xi1>
  // CHECK: nn.gelu %arg1 {approximate}
  %2 = nn.gelu %y {approximate} : (tensor<8xf32>) -> tensor<8xf32>
  // CHECK: nn.cast %arg1 {keeps_partial}
  %3 = nn.cast %y {keeps_partial} : (tensor<8xf32>) -> tensor<8xbf16>
  // CHECK: nn.iota dim 0 : tensor<8xi64>
  %4 = nn.iota dim 0 : tensor<8xi64>
  // CHECK: nn.random_bits %arg2, %{{.*}} stream 3
  %5 = nn.random_bits %key, %4 stream 3 : (tensor<i64>, tensor<8xi64>) -> tensor<8xi32>
  // CHECK: nn.check %{{.*}}, "out of order" : tensor<4x8xi1>
  nn.check %1, "out of order" : tensor<4x8xi1>
  return
}

// CHECK-LABEL: @layout
func.func @layout(%x: tensor<4x8xf32>, %i: index) {
  // CHECK: nn.constant dense<1.500000e+00> : tensor<4xf32>
  %0 = nn.constant dense<1.5> : tensor<4xf32>
  // CHECK: nn.constant dense<[1, 2]> : tensor<2xi64>
  %1 = nn.constant dense<[1, 2]> : tensor<2xi64>
  // CHECK: nn.broadcast %{{.*}} dims [0]
  %2 = nn.broadcast %0 dims [0] : (tensor<4xf32>) -> tensor<4x8xf32>
  // CHECK: nn.transpose %arg0 [1, 0]
  %3 = nn.transpose %x [1, 0] : (tensor<4x8xf32>) -> tensor<8x4xf32>
  // CHECK: nn.slice %arg0 dim 1 from 1 to 8 step 3
  %4 = nn.slice %x dim 1 from 1 to 8 step 3 : (tensor<4x8xf32>) -> tensor<4x3xf32>
  // CHECK: nn.concat %arg0, %{{.*}} dim 1
  %5 = nn.concat %x, %4 dim 1 : (tensor<4x8xf32>, tensor<4x3xf32>) -> tensor<4x11xf32>
  // CHECK: nn.pad %{{.*}} dim 0 low 0 high 1 {value = -100 : i64}
  %6 = nn.pad %1 dim 0 low 0 high 1 {value = -100} : (tensor<2xi64>) -> tensor<3xi64>
  // CHECK: nn.dynamic_update %arg0, %{{.*}}, %arg1 dim 1
  %7 = nn.dynamic_update %x, %4, %i dim 1 : (tensor<4x8xf32>, tensor<4x3xf32>, index) -> tensor<4x8xf32>
  return
}

// CHECK-LABEL: @linear
func.func @linear(%x: tensor<4x8xf16>, %ids: tensor<3xi64>) {
  // CHECK: nn.reduce mean %arg0 dims [1]
  %0 = nn.reduce mean %x dims [1] : (tensor<4x8xf16>) -> tensor<4xf16>
  // CHECK: nn.einsum "ik,jk->ij" %arg0, %arg0
  %1 = nn.einsum "ik,jk->ij" %x, %x : (tensor<4x8xf16>, tensor<4x8xf16>) -> tensor<4x4xf32>
  // CHECK: nn.embedding %arg0, %arg1 {padding_idx = 0 : i64}
  %2 = nn.embedding %x, %ids {padding_idx = 0} : (tensor<4x8xf16>, tensor<3xi64>) -> tensor<3x8xf16>
  return
}

// CHECK-LABEL: @neural
func.func @neural(%x: tensor<2x4x8xf32>, %w: tensor<8xf32>, %mask: tensor<4xi1>, %seed: tensor<i32>) {
  // CHECK: nn.layer_norm %arg0 bias %arg1 axis 2 {epsilon = 1.000000e-03 : f64} :
  %0:3 = nn.layer_norm %x bias %w axis 2 {epsilon = 1.0e-3}
      : (tensor<2x4x8xf32>, tensor<8xf32>) -> (tensor<2x4x8xf32>, tensor<2x4xf32>, tensor<2x4xf32>)
  // CHECK: nn.dropout %arg1 mode downscale_in_infer key %arg3 {p = 5.000000e-01 : f64}
  %1:2 = nn.dropout %w mode downscale_in_infer key %seed {p = 0.5}
      : (tensor<8xf32>, tensor<i32>) -> (tensor<8xf32>, tensor<8xi1>)
  // CHECK: nn.attention %arg0, %arg0, %arg0 mask %arg2 {causal} :
  %2:2 = nn.attention %x, %x, %x mask %mask {causal}
      : (tensor<2x4x8xf32>, tensor<2x4x8xf32>, tensor<2x4x8xf32>, tensor<4xi1>)
      -> (tensor<2x4x8xf32>, tensor<2x4xf32>)
  // CHECK: nn.uniform {seed = 7 : i64} : () -> tensor<f32>
  %3 = nn.uniform {seed = 7} : () -> tensor<f32>
  return
}

// CHECK-LABEL: @losses
func.func @losses(%x: tensor<4x8xf32>, %labels: tensor<4xi64>) {
  // CHECK: nn.cross_entropy mean %arg0, %arg1 {ignore_index = 0 : i64}
  %0:2 = nn.cross_entropy mean %x, %labels {ignore_index = 0}
      : (tensor<4x8xf32>, tensor<4xi64>) -> (tensor<f32>, tensor<4xf32>)
  // CHECK: nn.linear_cross_entropy sum %arg0, %arg0, %arg1 {tile_factor = 2 : i64}
  %1 = nn.linear_cross_entropy sum %x, %x, %labels {tile_factor = 2}
      : (tensor<4x8xf32>, tensor<4x8xf32>, tensor<4xi64>) -> tensor<f32>
  return
}
