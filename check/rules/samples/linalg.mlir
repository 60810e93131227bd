// Samples for `spmd-check rules`: `linalg`. All structured ops have one rule, so
// these are its kinds of indexing map and of body.

!f = tensor<3x4xf32>
!i = tensor<3x4xi32>
!rows = tensor<3xf32>
#ij = affine_map<(i, j) -> (i, j)>
#i = affine_map<(i, j) -> (i)>

func.func @parallel(%x: !f, %y: !f, %init: !f, %row: !rows, %other: tensor<4x3xf32>) {
  %scalar = arith.constant 2.5 : f32
  %fill = linalg.fill ins(%scalar : f32) outs(%init : !f) -> !f
  %copy = linalg.copy ins(%x : !f) outs(%init : !f) -> !f
  %exp = linalg.exp ins(%x : !f) outs(%init : !f) -> !f
  %add = linalg.add ins(%x, %y : !f, !f) outs(%init : !f) -> !f
  %mul = linalg.mul ins(%x, %y : !f, !f) outs(%init : !f) -> !f
  %max = linalg.max ins(%x, %y : !f, !f) outs(%init : !f) -> !f
  %transpose = linalg.transpose ins(%other : tensor<4x3xf32>) outs(%init : !f) permutation = [1, 0]
  %broadcast = linalg.broadcast ins(%row : !rows) outs(%init : !f) dimensions = [1]
  %softmax = linalg.softmax dimension(1) ins(%x : !f) outs(%init : !f) -> !f
  return
}

func.func @integers(%x: !i, %divisor: !i {check.value = 3}, %init: !i) {
  %div = linalg.div ins(%x, %divisor : !i, !i) outs(%init : !i) -> !i
  %numbered = linalg.map ins(%x : !i) outs(%init : !i) (%in: i32) {
    %index = linalg.index 0 : index
    %row = arith.index_cast %index : index to i32
    %sum = arith.addi %in, %row : i32
    linalg.yield %sum : i32
  }
  return
}

func.func @reductions(%x: !f, %init: !rows, %total: tensor<f32>) {
  %sum = linalg.reduce {arith.addf} ins(%x : !f) outs(%total : tensor<f32>) dimensions = [0, 1]
  %min = linalg.reduce {arith.minimumf} ins(%x : !f) outs(%init : !rows) dimensions = [1]
  %product = linalg.reduce {arith.mulf} ins(%x : !f) outs(%init : !rows) dimensions = [1]
  %largest_cosine = linalg.reduce ins(%x : !f) outs(%total : tensor<f32>) dimensions = [0, 1]
    (%in: f32, %so_far: f32) {
      %cosine = math.cos %in : f32
      %max = arith.maximumf %cosine, %so_far : f32
      linalg.yield %max : f32
    }
  %sums, %squares = linalg.generic {indexing_maps = [#ij, #i, #i], iterator_types = ["parallel", "reduction"]}
      ins(%x : !f) outs(%init, %init : !rows, !rows) {
  ^bb0(%in: f32, %first: f32, %second: f32):
    %square = arith.mulf %in, %in : f32
    %0 = arith.addf %first, %in : f32
    %1 = arith.addf %second, %square : f32
    linalg.yield %0, %1 : f32, f32
  } -> (!rows, !rows)
  return
}

func.func @products(%a: tensor<2x3xf32>, %b: !f, %c: tensor<2x4xf32>, %row: !rows, %total: tensor<f32>,
                    %p: tensor<2x3xi32>, %q: !i, %r: tensor<2x4xi32>) {
  %matmul = linalg.matmul ins(%a, %b : tensor<2x3xf32>, !f) outs(%c : tensor<2x4xf32>) -> tensor<2x4xf32>
  %dot = linalg.dot ins(%row, %row : !rows, !rows) outs(%total : tensor<f32>) -> tensor<f32>
  %zero_point = arith.constant 7 : i32
  %quantized = linalg.quantized_matmul ins(%p, %q, %zero_point, %zero_point : tensor<2x3xi32>, !i, i32, i32)
      outs(%r : tensor<2x4xi32>) -> tensor<2x4xi32>
  return
}

func.func @windows(%image: tensor<2x3x3xf32>, %filter: tensor<2x3x2xf32>, %init: tensor<2x2x2xf32>,
                   %window: tensor<2xf32>, %largest: tensor<2x2x3xf32>) {
  %convolved = linalg.conv_1d_nwc_wcf ins(%image, %filter : tensor<2x3x3xf32>, tensor<2x3x2xf32>)
      outs(%init : tensor<2x2x2xf32>) -> tensor<2x2x2xf32>
  %pooled = linalg.pooling_nwc_max ins(%image, %window : tensor<2x3x3xf32>, tensor<2xf32>)
      outs(%largest : tensor<2x2x3xf32>) -> tensor<2x2x3xf32>
  return
}

func.func @strided_windows(%image: tensor<1x9x5x1xf32>, %filter: tensor<2x2x1x1xf32>, %init: tensor<1x3x4x1xf32>,
                           %signal: tensor<7xf32>, %errors: tensor<5xf32>, %taps: !rows) {
  %convolved = linalg.conv_2d_nhwc_hwcf {strides = dense<[2, 1]> : tensor<2xi64>, dilations = dense<[3, 1]> : tensor<2xi64>}
      ins(%image, %filter : tensor<1x9x5x1xf32>, tensor<2x2x1x1xf32>)
      outs(%init : tensor<1x3x4x1xf32>) -> tensor<1x3x4x1xf32>
  // As in a filter's gradient, the long loop is the one that is summed.
  %summed = linalg.conv_1d ins(%signal, %errors : tensor<7xf32>, tensor<5xf32>) outs(%taps : !rows) -> !rows
  return
}
