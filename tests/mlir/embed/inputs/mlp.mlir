spmd.mesh @mesh = <["data"=2, "model"=4]>

func.func @main(
    %x: tensor<13x8xf32> {spmd.sharding = #spmd.sharding<@mesh, [{"data"}, {}]>},
    %up: tensor<8x32xf32> {spmd.sharding = #spmd.sharding<@mesh, [{}, {"model"}]>},
    %down: tensor<32x8xf32>, %bias: tensor<8xf32>) -> tensor<13x8xf32> {
  %zero = arith.constant 0.0 : f32
  %wide = tensor.empty() : tensor<13x32xf32>
  %narrow = tensor.empty() : tensor<13x8xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%wide : tensor<13x32xf32>) -> tensor<13x32xf32>
  %hidden = linalg.matmul ins(%x, %up : tensor<13x8xf32>, tensor<8x32xf32>)
      outs(%zeros : tensor<13x32xf32>) -> tensor<13x32xf32>
  %active = linalg.max ins(%hidden, %zeros : tensor<13x32xf32>, tensor<13x32xf32>)
      outs(%wide : tensor<13x32xf32>) -> tensor<13x32xf32>
  %biases = linalg.broadcast ins(%bias : tensor<8xf32>) outs(%narrow : tensor<13x8xf32>) dimensions = [0]
  %y = linalg.matmul ins(%active, %down : tensor<13x32xf32>, tensor<32x8xf32>)
      outs(%biases : tensor<13x8xf32>) -> tensor<13x8xf32>
  return %y : tensor<13x8xf32>
}
