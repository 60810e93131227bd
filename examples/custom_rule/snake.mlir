// y = x + sin(alpha * x)^2 / alpha. The sizes are examples: each use gets its own.
!x = tensor<4x3xf32>
!alpha = tensor<3xf32>

func.func @snake(%x: !x, %alpha: !alpha) -> !x {
  %angle = nn.mul %x, %alpha : (!x, !alpha) -> !x
  %sine = nn.sin %angle : (!x) -> !x
  %square = nn.mul %sine, %sine : (!x, !x) -> !x
  %wave = nn.div %square, %alpha : (!x, !alpha) -> !x
  %y = nn.add %x, %wave : (!x, !x) -> !x
  return %y : !x
}
