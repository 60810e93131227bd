// RUN: not spmd-check rules %s 2>&1 | FileCheck %s

!x = tensor<6xf32>

// CHECK-DAG: the rule of 'my.too_narrow' is wrong: 'y' differs
func.func @too_narrow(%x: !x) {
  %y = nn.custom "my.too_narrow"(%x) rule "x([s + k]) -> y(s)  size k = 2" : (!x) -> tensor<4xf32> {
  ^bb0(%a: !x):
    %left = nn.slice %a dim 0 from 0 to 4 : (!x) -> tensor<4xf32>
    %right = nn.slice %a dim 0 from 2 to 6 : (!x) -> tensor<4xf32>
    %sum = nn.add %left, %right : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
    nn.yield %sum : tensor<4xf32>
  }
  return
}

// CHECK-DAG: the rule of 'my.no_scan' is wrong: 'y' differs
func.func @no_scan(%x: !x) {
  %y = nn.custom "my.no_scan"(%x) rule "x(k) -> y(k)  scan sum k" : (!x) -> !x {
  ^bb0(%a: !x):
    %power = nn.exp %a : (!x) -> !x
    nn.yield %power : !x
  }
  return
}

// A lookup cannot be cut to a range, so its table is rebuilt from the halo.
// CHECK-DAG: my.next: right in
func.func @next(%x: !x) {
  %y = nn.custom "my.next"(%x) rule "x([s + 1]) -> y(s)" : (!x) -> tensor<5xf32> {
  ^bb0(%a: !x):
    %all = nn.iota dim 0 : tensor<6xi64>
    %places = nn.slice %all dim 0 from 1 to 6 : (tensor<6xi64>) -> tensor<5xi64>
    %next = nn.gather %a, %places dim 0 : (!x, tensor<5xi64>) -> tensor<5xf32>
    nn.yield %next : tensor<5xf32>
  }
  return
}

// CHECK-DAG: my.diagonal_sum: right in
func.func @two_windows(%x: tensor<5x4xf32>) {
  %y = nn.custom "my.diagonal_sum"(%x) rule "x([r + i] [c + j]) -> y(r c)  size i j = 2"
      : (tensor<5x4xf32>) -> tensor<4x3xf32> {
  ^bb0(%a: tensor<5x4xf32>):
    %top = nn.slice %a dim 0 from 0 to 4 : (tensor<5x4xf32>) -> tensor<4x4xf32>
    %bottom = nn.slice %a dim 0 from 1 to 5 : (tensor<5x4xf32>) -> tensor<4x4xf32>
    %left = nn.slice %top dim 1 from 0 to 3 : (tensor<4x4xf32>) -> tensor<4x3xf32>
    %right = nn.slice %bottom dim 1 from 1 to 4 : (tensor<4x4xf32>) -> tensor<4x3xf32>
    %sum = nn.add %left, %right : (tensor<4x3xf32>, tensor<4x3xf32>) -> tensor<4x3xf32>
    nn.yield %sum : tensor<4x3xf32>
  }
  return
}
