// RUN: spmd-opt %s --split-input-file --nn-to-core --exec-fuse | FileCheck %s --implicit-check-not=exec.launch --implicit-check-not=exec.matmul

// CHECK-LABEL: @a_pool_stores_no_windows
// CHECK: exec.launch {{.*}} ins(%arg0 : tensor<4x16xf32>) {{.*}} -> tensor<4x8xf32>
func.func @a_pool_stores_no_windows(%x: tensor<4x16xf32>) -> tensor<4x8xf32> {
  %taps = nn.windows %x dim 1 strides [2] dilations [1] padding [1] {value = 0.0 : f32}
      : (tensor<4x16xf32>) -> tensor<4x8x3xf32>
  %y = nn.reduce sum %taps dims [2] : (tensor<4x8x3xf32>) -> tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}

// -----

// CHECK-LABEL: @a_depthwise_convolution_is_one_kernel
// CHECK: exec.launch
func.func @a_depthwise_convolution_is_one_kernel(%x: tensor<2x8x16xf32>, %w: tensor<8x1x4xf32>) -> tensor<2x8x16xf32> {
  %y = nn.convolution %x, %w strides [1] dilations [1] padding [3]
      : (tensor<2x8x16xf32>, tensor<8x1x4xf32>) -> tensor<2x8x16xf32>
  return %y : tensor<2x8x16xf32>
}

// -----

// The product writes channels that lie far apart, so the bias is left to a kernel.
// CHECK-LABEL: @patches_are_copied_once_and_multiplied
// CHECK: exec.launch
// CHECK: exec.matmul [1, 2, 16, 8, 12]
// CHECK-NOT: bias
// CHECK: exec.launch
func.func @patches_are_copied_once_and_multiplied(%x: tensor<2x3x8x8xf32>, %w: tensor<8x3x2x2xf32>, %b: tensor<8x1x1xf32>)
    -> tensor<2x8x4x4xf32> {
  %product = nn.convolution %x, %w strides [2, 2] dilations [1, 1] padding [0, 0]
      : (tensor<2x3x8x8xf32>, tensor<8x3x2x2xf32>) -> tensor<2x8x4x4xf32>
  %y = nn.add %product, %b : (tensor<2x8x4x4xf32>, tensor<8x1x1xf32>) -> tensor<2x8x4x4xf32>
  return %y : tensor<2x8x4x4xf32>
}
