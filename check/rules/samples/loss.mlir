// Samples for `spmd-check rules`: the losses. One label is to be ignored.

!logits = tensor<3x5xf32>
!labels = tensor<3xi64>
!rows = tensor<3xf32>
!classes = tensor<5xf32>
!input = tensor<3x2xf32>
!weight = tensor<5x2xf32>

func.func @cross_entropy(%x: !logits, %labels: !labels {check.value = dense<[4, -100, 1]> : !labels},
                         %signed: !classes, %grad: !rows) {
  %w = nn.abs %signed : (!classes) -> !classes
  %each, %lse = nn.cross_entropy none %x, %labels : (!logits, !labels) -> (!rows, !rows)
  %mean:2 = nn.cross_entropy mean %x, %labels weights %w {label_smoothing = 0.1}
      : (!logits, !labels, !classes) -> (tensor<f32>, !rows)
  %dx = nn.cross_entropy_grad %grad, %x, %labels, %lse weights %w {label_smoothing = 0.1}
      : (!rows, !logits, !labels, !rows, !classes) -> !logits
  return
}

func.func @fused(%x: !input, %w: !weight, %labels: !labels {check.value = dense<[4, -100, 1]> : !labels},
                 %b: !classes, %grad: tensor<f32>) {
  %each = nn.linear_cross_entropy none %x, %w, %labels : (!input, !weight, !labels) -> !rows
  %sum = nn.linear_cross_entropy sum %x, %w, %labels bias %b {tile_factor = 2}
      : (!input, !weight, !labels, !classes) -> tensor<f32>
  %grads:3 = nn.linear_cross_entropy_grad %grad, %x, %w, %labels bias %b {tile_factor = 2}
      : (tensor<f32>, !input, !weight, !labels, !classes) -> (!input, !weight, !classes)
  return
}

// The last row has too few frames for its repeated label.
func.func @ctc(%x: tensor<3x4x3xf32>, %grad: !rows,
               %labels: tensor<3x2xi64> {check.value = dense<[[1, 2], [2, -100], [1, 1]]> : tensor<3x2xi64>},
               %frames: !labels {check.value = dense<[4, 3, 2]> : !labels},
               %counts: !labels {check.value = dense<[2, 1, 2]> : !labels}) {
  %loss = nn.ctc_loss %x, %labels, %frames, %counts {zero_infinity}
      : (tensor<3x4x3xf32>, tensor<3x2xi64>, !labels, !labels) -> !rows
  %dx = nn.ctc_loss_grad %grad, %x, %labels, %frames, %counts {zero_infinity}
      : (!rows, tensor<3x4x3xf32>, tensor<3x2xi64>, !labels, !labels) -> tensor<3x4x3xf32>
  return
}
