// RUN: spmd-opt %s --split-input-file --verify-diagnostics

func.func @f(%x: tensor<4x8xf32>) {
  // expected-error @below {{needs a stride, a dilation and a padding for each}}
  %0 = nn.windows %x dim 1 strides [1] dilations [1, 1] padding [0] {value = 0.0 : f32}
      : (tensor<4x8xf32>) -> tensor<4x6x3xf32>
  return
}

// -----

func.func @f(%x: tensor<4x8xf32>) {
  // expected-error @below {{has more strides than dimensions from 1 on}}
  %0 = nn.windows %x dim 1 strides [1, 1] dilations [1, 1] padding [0, 0] {value = 0.0 : f32}
      : (tensor<4x8xf32>) -> tensor<4x6x3x3xf32>
  return
}

// -----

func.func @f(%x: tensor<4x8xf32>) {
  // expected-error @below {{needs a value of type 'f32'}}
  %0 = nn.windows %x dim 1 strides [1] dilations [1] padding [0] {value = 0 : i32}
      : (tensor<4x8xf32>) -> tensor<4x6x3xf32>
  return
}

// -----

func.func @f(%x: tensor<5x6x3xf32>) {
  // expected-error @below {{needs windows that have the other dimensions of 'tensor<4x8xf32>'}}
  %0 = nn.overlap_add %x dim 1 strides [1] dilations [1] padding [0] : (tensor<5x6x3xf32>) -> tensor<4x8xf32>
  return
}

// -----

func.func @f(%x: tensor<1x4x8xf32>, %w: tensor<6x4x3xf32>) {
  // expected-error @below {{needs strides and dilations from 1 to}}
  %0 = nn.convolution %x, %w strides [0] dilations [1] padding [0]
      : (tensor<1x4x8xf32>, tensor<6x4x3xf32>) -> tensor<1x6x6xf32>
  return
}

// -----

func.func @f(%x: tensor<1x4x8xf32>, %w: tensor<6x1x3xf32>) {
  // expected-error @below {{cannot form groups of 4 channels for 6 filters of 1 channels each}}
  %0 = nn.convolution %x, %w strides [1] dilations [1] padding [0]
      : (tensor<1x4x8xf32>, tensor<6x1x3xf32>) -> tensor<1x6x6xf32>
  return
}

// -----

func.func @f(%y: tensor<1x5x6xf32>, %w: tensor<6x4x3xf32>) {
  // expected-error @below {{needs a batch of 1 and 6 channels in 'tensor<1x5x6xf32>'}}
  %0 = nn.convolution_transpose %y, %w strides [1] dilations [1] padding [0]
      : (tensor<1x5x6xf32>, tensor<6x4x3xf32>) -> tensor<1x4x8xf32>
  return
}

// -----

func.func @f(%x: tensor<1x4x8xf32>, %dy: tensor<1x6x6xf32>) {
  // expected-error @below {{needs tensors of rank 3}}
  %0 = nn.convolution_weight_grad %x, %dy strides [1] dilations [1] padding [0]
      : (tensor<1x4x8xf32>, tensor<1x6x6xf32>) -> tensor<6x4xf32>
  return
}
