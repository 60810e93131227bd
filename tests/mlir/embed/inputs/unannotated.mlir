func.func @main(%x: tensor<8192x1024xf32>, %w: tensor<1024x512xf32>) -> tensor<8192x512xf32> {
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : tensor<8192x512xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<8192x512xf32>) -> tensor<8192x512xf32>
  %y = linalg.matmul ins(%x, %w : tensor<8192x1024xf32>, tensor<1024x512xf32>)
      outs(%zeros : tensor<8192x512xf32>) -> tensor<8192x512xf32>
  return %y : tensor<8192x512xf32>
}
