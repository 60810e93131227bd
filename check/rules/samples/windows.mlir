// Samples for `spmd-check rules`: sliding windows and convolutions.

func.func @windows(%x: tensor<2x7xf32>, %image: tensor<4x5x2xi32>, %taps: tensor<2x4x3xf32>) {
  %padded = nn.windows %x dim 1 strides [2] dilations [1] padding [1] {value = 0.0 : f32}
      : (tensor<2x7xf32>) -> tensor<2x4x3xf32>
  %filled = nn.windows %image dim 0 strides [1, 2] dilations [2, 1] padding [1, -1] {value = 3 : i32}
      : (tensor<4x5x2xi32>) -> tensor<4x2x2x2x2xi32>
  %added = nn.overlap_add %taps dim 1 strides [2] dilations [1] padding [1]
      : (tensor<2x4x3xf32>) -> tensor<2x7xf32>
  return
}

!x = tensor<2x3x9xf32>
!w = tensor<2x3x3xf32>
!y = tensor<2x2x5xf32>

func.func @strided(%x: !x, %w: !w, %y: !y) {
  %features = nn.convolution %x, %w strides [2] dilations [1] padding [1] : (!x, !w) -> !y
  %image = nn.convolution_transpose %y, %w strides [2] dilations [1] padding [1] : (!y, !w) -> !x
  %weight = nn.convolution_weight_grad %x, %y strides [2] dilations [1] padding [1] : (!x, !y) -> !w
  return
}

!gx = tensor<1x4x3x4xf32>
!gw = tensor<4x2x2x2xf32>
!gy = tensor<1x4x3x2xf32>

func.func @grouped(%x: !gx, %w: !gw, %y: !gy) {
  %features = nn.convolution %x, %w strides [1, 2] dilations [2, 1] padding [1, 0] : (!gx, !gw) -> !gy
  %image = nn.convolution_transpose %y, %w strides [1, 2] dilations [2, 1] padding [1, 0] : (!gy, !gw) -> !gx
  %weight = nn.convolution_weight_grad %x, %y strides [1, 2] dilations [2, 1] padding [1, 0] : (!gx, !gy) -> !gw
  return
}

func.func @depthwise_and_causal(%x: tensor<1x3x6xf32>, %w: tensor<3x1x4xf32>) {
  %y = nn.convolution %x, %w strides [1] dilations [1] padding [3]
      : (tensor<1x3x6xf32>, tensor<3x1x4xf32>) -> tensor<1x3x6xf32>
  return
}
