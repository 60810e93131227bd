func.func @main(
    %x: tensor<8x16xf32> {spmd.name = "x"},
    %up: tensor<16x32xf32> {spmd.name = "up.weight", spmd.role = "parameter"},
    %down: tensor<32x16xf32> {spmd.name = "down.weight", spmd.role = "parameter"})
    -> (tensor<f32> {spmd.name = "loss"}) {
  %0 = nn.matmul %x, %up : (tensor<8x16xf32>, tensor<16x32xf32>) -> tensor<8x32xf32> loc("up"("mlp.py":10:0))
  %1 = nn.gelu %0 : (tensor<8x32xf32>) -> tensor<8x32xf32> loc("mlp.py":11:0)
  %2 = nn.matmul %1, %down : (tensor<8x32xf32>, tensor<32x16xf32>) -> tensor<8x16xf32> loc("down"("mlp.py":12:0))
  %3 = nn.mul %2, %2 : (tensor<8x16xf32>, tensor<8x16xf32>) -> tensor<8x16xf32> loc("mlp.py":13:0)
  %4 = nn.reduce sum %3 dims [0, 1] : (tensor<8x16xf32>) -> tensor<f32> loc("mlp.py":13:0)
  return %4 : tensor<f32>
}
