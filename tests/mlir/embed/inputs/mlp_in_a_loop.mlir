spmd.mesh @mesh = <["data"=2, "model"=4]>

func.func @main(
    %x: tensor<13x8xf32> {spmd.sharding = #spmd.sharding<@mesh, [{"data"}, {}]>},
    %ups: tensor<3x8x32xf32> {spmd.sharding = #spmd.sharding<@mesh, [{}, {}, {"model"}]>},
    %downs: tensor<3x32x8xf32>, %bias: tensor<8xf32>) -> tensor<13x8xf32> {
  %zero = arith.constant 0.0 : f32
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %last = scf.for %layer = %c0 to %c3 step %c1 iter_args(%input = %x) -> tensor<13x8xf32> {
    %up = tensor.extract_slice %ups[%layer, 0, 0] [1, 8, 32] [1, 1, 1]
        : tensor<3x8x32xf32> to tensor<8x32xf32>
    %down = tensor.extract_slice %downs[%layer, 0, 0] [1, 32, 8] [1, 1, 1]
        : tensor<3x32x8xf32> to tensor<32x8xf32>
    %wide = tensor.empty() : tensor<13x32xf32>
    %narrow = tensor.empty() : tensor<13x8xf32>
    %zeros = linalg.fill ins(%zero : f32) outs(%wide : tensor<13x32xf32>) -> tensor<13x32xf32>
    %hidden = linalg.matmul ins(%input, %up : tensor<13x8xf32>, tensor<8x32xf32>)
        outs(%zeros : tensor<13x32xf32>) -> tensor<13x32xf32>
    %active = linalg.max ins(%hidden, %zeros : tensor<13x32xf32>, tensor<13x32xf32>)
        outs(%wide : tensor<13x32xf32>) -> tensor<13x32xf32>
    %biases = linalg.broadcast ins(%bias : tensor<8xf32>) outs(%narrow : tensor<13x8xf32>) dimensions = [0]
    %y = linalg.matmul ins(%active, %down : tensor<13x32xf32>, tensor<32x8xf32>)
        outs(%biases : tensor<13x8xf32>) -> tensor<13x8xf32>
    scf.yield %y : tensor<13x8xf32>
  }
  return %last : tensor<13x8xf32>
}
