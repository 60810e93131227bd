// RUN: spmd-opt %s --canonicalize | FileCheck %s

// CHECK-LABEL: @identities
// CHECK-NEXT: return %arg0
func.func @identities(%x: tensor<2x3xf16>) -> tensor<2x3xf16> {
  %one = nn.constant dense<1.0> : tensor<f16>
  %0 = nn.mul %one, %x : (tensor<f16>, tensor<2x3xf16>) -> tensor<2x3xf16>
  %1 = nn.transpose %0 [1, 0] : (tensor<2x3xf16>) -> tensor<3x2xf16>
  %2 = nn.transpose %1 [1, 0] : (tensor<3x2xf16>) -> tensor<2x3xf16>
  %3 = nn.reshape %2 : (tensor<2x3xf16>) -> tensor<6xf16>
  %4 = nn.reshape %3 : (tensor<6xf16>) -> tensor<2x3xf16>
  %5 = nn.cast %4 : (tensor<2x3xf16>) -> tensor<2x3xf32>
  %6 = nn.cast %5 : (tensor<2x3xf32>) -> tensor<2x3xf16>
  return %6 : tensor<2x3xf16>
}

// CHECK-LABEL: @rounding_and_broadcasting_are_kept
// CHECK-COUNT-2: nn.cast
// CHECK: nn.add
func.func @rounding_and_broadcasting_are_kept(%x: tensor<f32>) -> tensor<4xf32> {
  %zeros = nn.constant dense<0.0> : tensor<4xf32>
  %0 = nn.cast %x : (tensor<f32>) -> tensor<f16>
  %1 = nn.cast %0 : (tensor<f16>) -> tensor<f32>
  %2 = nn.add %1, %zeros : (tensor<f32>, tensor<4xf32>) -> tensor<4xf32>
  return %2 : tensor<4xf32>
}

// CHECK-LABEL: @transposes_compose
// CHECK-NEXT: nn.transpose %arg0 [2, 1, 0]
func.func @transposes_compose(%x: tensor<2x3x4xf32>) -> tensor<4x3x2xf32> {
  %0 = nn.transpose %x [1, 2, 0] : (tensor<2x3x4xf32>) -> tensor<3x4x2xf32>
  %1 = nn.transpose %0 [1, 0, 2] : (tensor<3x4x2xf32>) -> tensor<4x3x2xf32>
  return %1 : tensor<4x3x2xf32>
}

// CHECK-LABEL: @square
// CHECK-NEXT: nn.mul %arg0, %arg0
func.func @square(%x: tensor<4xf32>) -> tensor<4xf32> {
  %two = nn.constant dense<2.0> : tensor<f32>
  %0 = nn.pow %x, %two : (tensor<4xf32>, tensor<f32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}
