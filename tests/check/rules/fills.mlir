// RUN: not spmd-check rules %s 2>&1 | FileCheck %s

!x = tensor<6xf32>

// The default fill of 0 wins only among values of one sign.
// CHECK-DAG: my.largest: wrong
func.func @largest(%x: tensor<3x9xf32>) {
  %y = nn.custom "my.largest"(%x) rule "x(b k) -> y(b)  merge k" : (tensor<3x9xf32>) -> tensor<3xf32> {
  ^bb0(%a: tensor<3x9xf32>):
    %extreme = nn.reduce max %a dims [1] : (tensor<3x9xf32>) -> tensor<3xf32>
    nn.yield %extreme : tensor<3xf32>
  }
  return
}

// CHECK-DAG: my.smallest: wrong
func.func @smallest(%x: tensor<3x9xf32>) {
  %y = nn.custom "my.smallest"(%x) rule "x(b k) -> y(b)  merge k" : (tensor<3x9xf32>) -> tensor<3xf32> {
  ^bb0(%a: tensor<3x9xf32>):
    %extreme = nn.reduce min %a dims [1] : (tensor<3x9xf32>) -> tensor<3xf32>
    nn.yield %extreme : tensor<3xf32>
  }
  return
}

// CHECK-DAG: my.largest_integer: wrong
func.func @largest_integer(%x: tensor<3x9xi32>) {
  %y = nn.custom "my.largest_integer"(%x) rule "x(b k) -> y(b)  merge k" : (tensor<3x9xi32>) -> tensor<3xi32> {
  ^bb0(%a: tensor<3x9xi32>):
    %extreme = nn.reduce max %a dims [1] : (tensor<3x9xi32>) -> tensor<3xi32>
    nn.yield %extreme : tensor<3xi32>
  }
  return
}

// CHECK-DAG: my.filled: right in
func.func @filled(%x: tensor<3x9xf32>) {
  %y = nn.custom "my.filled"(%x) rule "x(b k) -> y(b)  merge k; fill x = -inf" : (tensor<3x9xf32>) -> tensor<3xf32> {
  ^bb0(%a: tensor<3x9xf32>):
    %extreme = nn.reduce max %a dims [1] : (tensor<3x9xf32>) -> tensor<3xf32>
    nn.yield %extreme : tensor<3xf32>
  }
  return
}

// A body pads for itself, whatever the rule says lies beyond the ends.
// CHECK-DAG: my.other_fill: right in
func.func @other_fill(%x: !x) {
  %y = nn.custom "my.other_fill"(%x) rule "x([s + k - 1]) -> y(s)  size k = 2; fill x = 9" : (!x) -> !x {
  ^bb0(%a: !x):
    %wide = nn.pad %a dim 0 low 1 high 0 {value = 0xFF800000 : f32} : (!x) -> tensor<7xf32>
    %left = nn.slice %wide dim 0 from 0 to 6 : (tensor<7xf32>) -> !x
    %larger = nn.maximum %left, %a : (!x, !x) -> !x
    nn.yield %larger : !x
  }
  return
}

// CHECK-DAG: my.needless_wraps: right in
func.func @needless_wraps(%x: !x) {
  %y = nn.custom "my.needless_wraps"(%x) rule "x([s + k - 1]) -> y(s)  size k = 2; wraps x" : (!x) -> !x {
  ^bb0(%a: !x):
    %wide = nn.pad %a dim 0 low 1 high 0 {value = 0xFF800000 : f32} : (!x) -> tensor<7xf32>
    %left = nn.slice %wide dim 0 from 0 to 6 : (tensor<7xf32>) -> !x
    %larger = nn.maximum %left, %a : (!x, !x) -> !x
    nn.yield %larger : !x
  }
  return
}

// But it gets only what the window covers, and `copies` replaces it.
// CHECK-DAG: my.no_wraps: wrong
func.func @no_wraps(%x: !x) {
  %y = nn.custom "my.no_wraps"(%x) rule "x([s + k - 1]) -> y(s)  size k = 2" : (!x) -> !x {
  ^bb0(%a: !x):
    %last = nn.slice %a dim 0 from 5 to 6 : (!x) -> tensor<1xf32>
    %rest = nn.slice %a dim 0 from 0 to 5 : (!x) -> tensor<5xf32>
    %left = nn.concat %last, %rest dim 0 : (tensor<1xf32>, tensor<5xf32>) -> !x
    %larger = nn.maximum %left, %a : (!x, !x) -> !x
    nn.yield %larger : !x
  }
  return
}

// CHECK-DAG: my.copies_other_fill: wrong
func.func @copies_other_fill(%x: !x) {
  %y = nn.custom "my.copies_other_fill"(%x) rule "x([s - 1]) -> y(s)  copies" : (!x) -> !x {
  ^bb0(%a: !x):
    %wide = nn.pad %a dim 0 low 1 high 0 {value = 0xFF800000 : f32} : (!x) -> tensor<7xf32>
    %left = nn.slice %wide dim 0 from 0 to 6 : (tensor<7xf32>) -> !x
    nn.yield %left : !x
  }
  return
}
