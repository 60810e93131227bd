// RUN: spmd-opt %s --nn-bucket-collectives | FileCheck %s

spmd.mesh @mesh = <["x"=2, "y"=2]>

// CHECK-LABEL: @users_wait_for_the_bucket
// CHECK: spmd.all_reduce {{.*}} : tensor<1x10xf32>
// CHECK-NOT: spmd.all_reduce
// CHECK: nn.exp
// CHECK-NOT: spmd.all_reduce
// CHECK: return
func.func @users_wait_for_the_bucket(%a: tensor<4xf32>, %b: tensor<2x3xf32>) -> (tensor<4xf32>, tensor<2x3xf32>) attributes {spmd.partitioned} {
  %0 = spmd.all_reduce sum{"x"} %a on @mesh : tensor<4xf32>
  %1 = nn.exp %0 : (tensor<4xf32>) -> tensor<4xf32>
  %2 = spmd.all_reduce sum{"x"} %b on @mesh : tensor<2x3xf32>
  return %1, %2 : tensor<4xf32>, tensor<2x3xf32>
}

// CHECK-LABEL: @reductions_over_a_second_axis_merge_too
// CHECK: spmd.all_reduce sum{"x"} {{.*}} : tensor<1x8xf32>
// CHECK-NOT: spmd.all_reduce sum{"x"}
// CHECK: spmd.all_reduce sum{"y"} {{.*}} : tensor<1x8xf32>
// CHECK-NOT: spmd.all_reduce
// CHECK: return
func.func @reductions_over_a_second_axis_merge_too(%a: tensor<4xf32>, %b: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>) attributes {spmd.partitioned} {
  %0 = spmd.all_reduce sum{"x"} %a on @mesh : tensor<4xf32>
  %1 = spmd.all_reduce sum{"y"} %0 on @mesh : tensor<4xf32>
  %2 = spmd.all_reduce sum{"x"} %b on @mesh : tensor<4xf32>
  %3 = spmd.all_reduce sum{"y"} %2 on @mesh : tensor<4xf32>
  return %1, %3 : tensor<4xf32>, tensor<4xf32>
}

// CHECK-LABEL: @flattening_can_be_turned_off
// CHECK-COUNT-2: spmd.all_reduce {{.*}} : tensor<4xf32>
func.func @flattening_can_be_turned_off(%a: tensor<4xf32>, %b: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>) attributes {spmd.partitioned, spmd.bucket_bytes = 0} {
  %0 = spmd.all_reduce sum{"x"} %a on @mesh : tensor<4xf32>
  %1 = spmd.all_reduce sum{"x"} %b on @mesh : tensor<4xf32>
  return %0, %1 : tensor<4xf32>, tensor<4xf32>
}

// CHECK-LABEL: @different_reductions_stay_apart
// CHECK-NEXT: spmd.all_reduce sum
// CHECK-NEXT: spmd.all_reduce max
func.func @different_reductions_stay_apart(%a: tensor<4xf32>, %b: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>) attributes {spmd.partitioned} {
  %0 = spmd.all_reduce sum{"x"} %a on @mesh : tensor<4xf32>
  %1 = spmd.all_reduce max{"x"} %b on @mesh : tensor<4xf32>
  return %0, %1 : tensor<4xf32>, tensor<4xf32>
}

// CHECK-LABEL: @gathers_fill_buckets_of_the_given_size
// CHECK: spmd.all_gather {{.*}} : tensor<1x4xf32> -> tensor<2x4xf32>
// CHECK: spmd.all_gather {"x"} %arg2 {{.*}} : tensor<2xf32> -> tensor<4xf32>
func.func @gathers_fill_buckets_of_the_given_size(%a: tensor<2xf32> {spmd.role = "parameter"}, %b: tensor<2xf32> {spmd.role = "parameter"}, %c: tensor<2xf32> {spmd.role = "parameter"})
    -> (tensor<4xf32>, tensor<4xf32>, tensor<4xf32>) attributes {spmd.partitioned, spmd.bucket_bytes = 32} {
  %0 = spmd.all_gather {"x"} %a dim 0 on @mesh : tensor<2xf32> -> tensor<4xf32>
  %1 = spmd.all_gather {"x"} %b dim 0 on @mesh : tensor<2xf32> -> tensor<4xf32>
  %2 = spmd.all_gather {"x"} %c dim 0 on @mesh : tensor<2xf32> -> tensor<4xf32>
  return %0, %1, %2 : tensor<4xf32>, tensor<4xf32>, tensor<4xf32>
}
