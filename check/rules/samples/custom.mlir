// The body's padding must be masked although exp(0) is not 0, and its iota offset.
!x = tensor<5x3xf32>

func.func @custom(%x: !x) {
  %y = nn.custom "my.weighted_sum"(%x) rule "x(r c) -> y(r)  reduce sum c"
      : (!x) -> tensor<5xf32> {
  ^bb0(%a: !x):
    %power = nn.exp %a : (!x) -> !x
    %column = nn.iota dim 1 : !x
    %weighted = nn.add %power, %column : (!x, !x) -> !x
    %sum = nn.reduce sum %weighted dims [1] : (!x) -> tensor<5xf32>
    nn.yield %sum : tensor<5xf32>
  }
  return
}

// A window that wraps, with a stride and a dilation.
func.func @windowed(%x: tensor<7xf32>) {
  %y = nn.custom "my.ring_difference"(%x) rule "x([2 * s + 2 * k - 1]) -> y(s)  size k = 2; wraps x"
      : (tensor<7xf32>) -> tensor<4xf32> {
  ^bb0(%a: tensor<7xf32>):
    %last = nn.slice %a dim 0 from 6 to 7 : (tensor<7xf32>) -> tensor<1xf32>
    %first = nn.slice %a dim 0 from 0 to 1 : (tensor<7xf32>) -> tensor<1xf32>
    %ring = nn.concat %last, %a, %first dim 0 : (tensor<1xf32>, tensor<7xf32>, tensor<1xf32>) -> tensor<9xf32>
    %left = nn.slice %ring dim 0 from 0 to 7 step 2 : (tensor<9xf32>) -> tensor<4xf32>
    %right = nn.slice %ring dim 0 from 2 to 9 step 2 : (tensor<9xf32>) -> tensor<4xf32>
    %difference = nn.sub %right, %left : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
    nn.yield %difference : tensor<4xf32>
  }
  return
}

func.func @scanned(%x: !x) {
  %y = nn.custom "my.running_energy"(%x) rule "x(r c) -> y(r c)  scan sum r" : (!x) -> !x {
  ^bb0(%a: !x):
    %power = nn.exp %a : (!x) -> !x
    %sums = nn.cumsum %power dim 0 : (!x) -> !x
    nn.yield %sums : !x
  }
  return
}
