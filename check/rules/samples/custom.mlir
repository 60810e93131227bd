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

func.func @once(%x: !x, %start: tensor<5xf32>) {
  %y = nn.custom "my.sum_onto"(%x, %start) rule "x(r c), start(r) -> y(r)  reduce sum c; once start"
      : (!x, tensor<5xf32>) -> tensor<5xf32> {
  ^bb0(%a: !x, %b: tensor<5xf32>):
    %sum = nn.reduce sum %a dims [1] : (!x) -> tensor<5xf32>
    %total = nn.add %sum, %b : (tensor<5xf32>, tensor<5xf32>) -> tensor<5xf32>
    nn.yield %total : tensor<5xf32>
  }
  return
}

func.func @each(%x: !x, %z: tensor<4xf32>) {
  %y:2 = nn.custom "my.negate_all"(%x, %z) rule "x(...)* -> y(...)*  each ...; keeps sum: x -> y"
      : (!x, tensor<4xf32>) -> (!x, tensor<4xf32>) {
  ^bb0(%a: !x, %b: tensor<4xf32>):
    %0 = nn.neg %a : (!x) -> !x
    %1 = nn.neg %b : (tensor<4xf32>) -> tensor<4xf32>
    nn.yield %0, %1 : !x, tensor<4xf32>
  }
  return
}

// The indices travel with their values, so the op can take its own results.
func.func @merge(%x: !x, %ids: tensor<5x3xi32>) {
  %y:2 = nn.custom "my.top_two"(%x, %ids)
      rule "x(n c), ids(n c) -> y(_ c), picked(_ c)  merge n; fill x = -inf"
      : (!x, tensor<5x3xi32>) -> (tensor<2x3xf32>, tensor<2x3xi32>) {
  ^bb0(%a: !x, %b: tensor<5x3xi32>):
    %top, %at = nn.top_k %a dim 0 : (!x) -> (tensor<2x3xf32>, tensor<2x3xi64>)
    %picked = nn.gather %b, %at dim 0 : (tensor<5x3xi32>, tensor<2x3xi64>) -> tensor<2x3xi32>
    nn.yield %top, %picked : tensor<2x3xf32>, tensor<2x3xi32>
  }
  return
}
