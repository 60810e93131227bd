// Small uses of the op, for `spmd-check rules`. Odd sizes give uneven and empty shards.
func.func @sample(%x: tensor<5x6xf32>, %alpha: tensor<6xf32>) -> tensor<5x6xf32> {
  %y = "acme.snake"(%x, %alpha) : (tensor<5x6xf32>, tensor<6xf32>) -> tensor<5x6xf32>
  return %y : tensor<5x6xf32>
}
