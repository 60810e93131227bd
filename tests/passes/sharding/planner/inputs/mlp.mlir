// Two layers whose weights, 8.6 GB each, outweigh their activations.
!x = tensor<2048x16384xf32>
!h = tensor<2048x131072xf32>
func.func @main(%x: !x, %up: tensor<16384x131072xf32>, %down: tensor<131072x16384xf32>) -> !x {
  %zero = arith.constant 0.0 : f32
  %wide = tensor.empty() : !h
  %narrow = tensor.empty() : !x
  %zeros = linalg.fill ins(%zero : f32) outs(%wide : !h) -> !h
  %start = linalg.fill ins(%zero : f32) outs(%narrow : !x) -> !x
  %hidden = linalg.matmul ins(%x, %up : !x, tensor<16384x131072xf32>) outs(%zeros : !h) -> !h
  %active = linalg.max ins(%hidden, %zeros : !h, !h) outs(%wide : !h) -> !h
  %y = linalg.matmul ins(%active, %down : !h, tensor<131072x16384xf32>) outs(%start : !x) -> !x
  return %y : !x
}
