// The batch is carried for all microbatches, and the count that steers the loop once.

// RUN: spmd-check %s --plan '{microbatches: 2}'

!x = tensor<5x3xf32>
!n = tensor<i32>
func.func @main(%x: !x) -> !x {
  %one = nn.constant dense<1> : !n
  %four = nn.constant dense<4> : !n
  %y:2 = scf.while (%h = %x, %count = %one) : (!x, !n) -> (!n, !x) {
    %below = nn.compare lt %count, %four : (!n, !n) -> tensor<i1>
    %again = tensor.extract %below[] : tensor<i1>
    scf.condition(%again) %count, %h : !n, !x
  } do {
  ^bb0(%count: !n, %h: !x):
    %mean = nn.reduce mean %h dims [0] : (!x) -> tensor<3xf32>
    %scaled = nn.mul %h, %mean : (!x, tensor<3xf32>) -> !x
    %next = nn.tanh %scaled : (!x) -> !x
    %more = nn.add %count, %one : (!n, !n) -> !n
    scf.yield %next, %more : !x, !n
  }
  return %y#1 : !x
}
