// Fits y = f(x) with one hidden layer of snakes.
!hidden = tensor<61x24xf32>

func.func @main(
    %x: tensor<61x2xf32> {spmd.name = "x"},
    %y: tensor<61x1xf32> {spmd.name = "y"},
    %up: tensor<2x24xf32> {spmd.name = "up", spmd.role = "parameter"},
    %alpha: tensor<24xf32> {spmd.name = "alpha", spmd.role = "parameter"},
    %down: tensor<24x1xf32> {spmd.name = "down", spmd.role = "parameter"}
) -> (tensor<f32> {spmd.name = "loss"}) {
  %0 = nn.matmul %x, %up : (tensor<61x2xf32>, tensor<2x24xf32>) -> !hidden
  %1 = "acme.snake"(%0, %alpha) {lanes = 4} : (!hidden, tensor<24xf32>) -> !hidden
  %2 = nn.matmul %1, %down : (!hidden, tensor<24x1xf32>) -> tensor<61x1xf32>
  %3 = nn.sub %2, %y : (tensor<61x1xf32>, tensor<61x1xf32>) -> tensor<61x1xf32>
  %4 = nn.mul %3, %3 : (tensor<61x1xf32>, tensor<61x1xf32>) -> tensor<61x1xf32>
  %loss = nn.reduce mean %4 dims [0, 1] : (tensor<61x1xf32>) -> tensor<f32>
  return %loss : tensor<f32>
}
