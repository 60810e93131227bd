// RUN: spmd-opt %s --allow-unregistered-dialect --spmd-pipeline | FileCheck %s

#split = #spmd.sharding<@mesh, [{"x"}]>
module attributes {spmd.rules = {"my.sum" = "x(k) -> s() reduce sum k", "my.map" = "x(k) -> y(k)"}} {
  spmd.mesh @mesh = <["x"=4]>

  // CHECK-LABEL: @a_result_that_is_no_tensor_gets_all_terms
  // CHECK: "my.sum"(%{{.*}}){{.*}} : (tensor<8xf32>) -> f32
  func.func @a_result_that_is_no_tensor_gets_all_terms(%a: tensor<8xf32> {spmd.sharding = #split}) -> f32 {
    %s = "my.sum"(%a) : (tensor<8xf32>) -> f32
    return %s : f32
  }

  // CHECK-LABEL: @an_unregistered_op_may_have_a_region
  // CHECK: (tensor<2xf32>) -> tensor<2xf32>
  func.func @an_unregistered_op_may_have_a_region(%a: tensor<8xf32> {spmd.sharding = #split}) -> tensor<8xf32> {
    %r = "my.map"(%a) ({ ^bb0(%b: f32): "my.yield"(%b) : (f32) -> () }) : (tensor<8xf32>) -> tensor<8xf32>
    return %r : tensor<8xf32>
  }

  // CHECK-LABEL: @a_split_size_may_come_from_an_operand
  // CHECK: output_shape [2, 1] : tensor<2xf32> into tensor<2x1xf32>
  func.func @a_split_size_may_come_from_an_operand(%a: tensor<8xf32> {spmd.sharding = #split}) -> tensor<8x1xf32> {
    %n = arith.constant 8 : index
    %r = tensor.expand_shape %a [[0, 1]] output_shape [%n, 1] : tensor<8xf32> into tensor<8x1xf32>
    return %r : tensor<8x1xf32>
  }
}
