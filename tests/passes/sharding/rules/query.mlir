// RUN: spmd-opt %s --spmd-query-rules --allow-unregistered-dialect -o /dev/null | FileCheck %s

module attributes {spmd.rules = {"my.heads" = "x(b (h d)) -> y(b h d)  whole d"}} {
spmd.mesh @mesh = <["x"=2, "y"=4]>

// CHECK:      query.mlir:[[#@LINE+12]]:8: nn.matmul  a(... m k), b(... k n) -> c(... m n)
// CHECK-NEXT:   forward
// CHECK-NEXT:     operand a  [{"x"}, {"y"}]  tensor<3x2xf32>  given
// CHECK-NEXT:     operand b  [{"y"}, {}]  tensor<2x6xf32>{{$}}
// CHECK-NEXT:     result  c  [{"x"}, {}], partial = sum{"y"}  tensor<3x6xf32>{{$}}
// CHECK-NEXT:   reverse
// CHECK-NEXT:     operand a  [{}, {}]  tensor<5x8xf32>{{$}}
// CHECK-NEXT:     operand b  [{}, {"x"}]  tensor<8x3xf32>{{$}}
// CHECK-NEXT:     result  c  [{}, {"x"}]  tensor<5x3xf32>  given
func.func @both_directions(%a: tensor<5x8xf32> {spmd.sharding = #spmd.sharding<@mesh, [{"x"}, {"y"}]>},
                           %b: tensor<8x6xf32>)
    -> (tensor<5x6xf32> {spmd.sharding = #spmd.sharding<@mesh, [{}, {"x"}]>}) {
  %c = nn.matmul %a, %b : (tensor<5x8xf32>, tensor<8x6xf32>) -> tensor<5x6xf32>
  return %c : tensor<5x6xf32>
}

// CHECK:      nn.neg
// CHECK:        result  y  [{}], partial = sum{"x"}
// CHECK-NEXT: nn.relu
// CHECK-NEXT:   forward
// CHECK-NEXT:     operand x  [{}]  tensor<4xf32>  resharded from [{}], partial = sum{"x"}
func.func @partial_operand(%x: tensor<4xf32> {spmd.sharding = #spmd.sharding<@mesh, [{}], partial = sum{"x"}>}) {
  %0 = nn.neg %x : (tensor<4xf32>) -> tensor<4xf32>
  %1 = nn.relu %x : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// CHECK:      nn.softmax
// CHECK-NEXT:   forward, once expanded
// CHECK:      nn.cumsum
// CHECK-NEXT:   forward
// CHECK-NEXT:     operand x  [{"x"}]  tensor<2xf32>  given
// CHECK:      my.unknown  has no rule
func.func @factors_that_are_not_parallel(%x: tensor<4xf32> {spmd.sharding = #spmd.sharding<@mesh, [{"x"}]>}) {
  %0 = nn.softmax %x dim 0 : (tensor<4xf32>) -> tensor<4xf32>
  %1 = nn.cumsum %x dim 0 : (tensor<4xf32>) -> tensor<4xf32>
  %2 = "my.unknown"(%x) : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// CHECK:      my.heads  x(b (h d)) -> y(b h d)  whole d
// CHECK-NEXT:   reverse
// CHECK-NEXT:     operand x  [{}, {"y"}]  tensor<3x10xf32>{{$}}
// CHECK-NEXT:     result  y  [{}, {"y"}, {}]  tensor<3x2x5xf32>  resharded to [{}, {"y"}, {"x"}]
func.func @from_a_constraint(%x: tensor<3x40xf32>) {
  %0 = "my.heads"(%x) : (tensor<3x40xf32>) -> tensor<3x8x5xf32>
  %1 = spmd.constraint %0 <@mesh, [{}, {"y"}, {"x"}]> : tensor<3x8x5xf32>
  return
}
}
