// RUN: spmd-check %s --target cpu --print collectives,values | FileCheck %s

// CHECK:      collectives: 1
// CHECK-NEXT:   all_reduce sum{"a", "c"} tensor<3xf32>
// CHECK-NEXT: result0 = [18, 22, 26]

spmd.mesh @mesh = <["a"=2, "b"=2, "c"=2]>

func.func @main(
    %x: tensor<2x2x3xf32> {check.value = "iota", spmd.sharding = #spmd.sharding<@mesh, [{"a"}, {"c"}, {}]>})
    -> (tensor<3xf32> {spmd.sharding = #spmd.sharding<@mesh, [{}]>}) {
  %over_a = nn.reduce sum %x dims [0] : (tensor<2x2x3xf32>) -> tensor<2x3xf32>
  %over_both = nn.reduce sum %over_a dims [0] : (tensor<2x3xf32>) -> tensor<3xf32>
  return %over_both : tensor<3xf32>
}
