// RUN: spmd-opt %s --spmd-pipeline | spmd-opt | FileCheck %s
// RUN: spmd-opt %s --spmd-pipeline --nn-localize | FileCheck %s --check-prefix=LOCAL

spmd.mesh @mesh = <["x"=4]>
#split = #spmd.sharding<@mesh, [{"x"}]>
!x = tensor<32xf32>

// CHECK-LABEL: @a_pad_and_a_slice_are_one_shift
// CHECK-NEXT:  %[[Y:.*]] = spmd.halo {"x"} %arg0 dim 0 of 32 windows 32 from 1 stride 1 span 1 picks {{.*}}fill = -1.0
// CHECK-NEXT:  return %[[Y]]
// LOCAL-LABEL: @a_pad_and_a_slice_are_one_shift
// LOCAL:       spmd.shift {"x"} %{{.*}} by -1 on @mesh {{.*}}nn.slice needs{{.*}} : tensor<1xf32>
// LOCAL-NOT:   spmd.shift
func.func @a_pad_and_a_slice_are_one_shift(%x: !x {spmd.sharding = #split}) -> !x {
  %0 = nn.pad %x dim 0 low 0 high 1 {value = -1.0 : f32} : (!x) -> tensor<33xf32>
  %1 = nn.slice %0 dim 0 from 1 to 33 : (tensor<33xf32>) -> !x
  return %1 : !x
}

// LOCAL-LABEL: @a_pad_that_moves_no_bound_sends_nothing
// LOCAL-NOT:   spmd.{{shift|permute|all_}}
func.func @a_pad_that_moves_no_bound_sends_nothing(%x: tensor<30xf32> {spmd.sharding = #split}) -> !x {
  %0 = nn.pad %x dim 0 low 0 high 2 {value = 0.0 : f32} : (tensor<30xf32>) -> !x
  return %0 : !x
}

// LOCAL-LABEL: @a_whole_piece_is_read_where_it_is
// LOCAL-NOT:   spmd.{{shift|permute|all_}}
// CHECK-LABEL: @a_whole_piece_is_read_where_it_is
// CHECK-NEXT:  %[[END:.*]] = spmd.halo {"x"} %arg1 dim 0 of 2 whole windows 32 from -30
// CHECK-NEXT:  spmd.halo {"x"} %arg0 dim 0 of 30 windows 32 from 0 {{.*}} over %[[END]]
func.func @a_whole_piece_is_read_where_it_is(%x: tensor<30xf32> {spmd.sharding = #split}, %y: tensor<2xf32>) -> !x {
  %0 = nn.concat %x, %y dim 0 : (tensor<30xf32>, tensor<2xf32>) -> !x
  return %0 : !x
}

// CHECK-LABEL: @the_last_element_alone_is_gathered
// CHECK-NEXT:  spmd.halo
// CHECK-NEXT:  spmd.all_gather {{.*}} : tensor<1xf32> -> tensor<1xf32>
// LOCAL-LABEL: @the_last_element_alone_is_gathered
// LOCAL:       spmd.shift {"x"} %{{.*}} by -3
func.func @the_last_element_alone_is_gathered(%x: !x {spmd.sharding = #split}) -> tensor<1xf32> {
  %0 = nn.slice %x dim 0 from 31 to 32 : (!x) -> tensor<1xf32>
  return %0 : tensor<1xf32>
}

// CHECK-LABEL: @a_sum_is_carried_on
// CHECK-NEXT:  %[[SUMS:.*]] = nn.cumsum %arg0 {{.*}} -> tensor<8xf32>
// CHECK-NEXT:  spmd.carry sum{"x"} %[[SUMS]] dim 0 of 32
// LOCAL-LABEL: @a_sum_is_carried_on
// LOCAL:       spmd.all_gather {{.*}} : tensor<1x1xf32> -> tensor<4x1xf32>
func.func @a_sum_is_carried_on(%x: !x {spmd.sharding = #split}) -> !x {
  %0 = nn.cumsum %x dim 0 : (!x) -> !x
  return %0 : !x
}

// CHECK-LABEL: @a_padded_convolution_gets_one_halo
// CHECK-NEXT:  %[[HALO:.*]] = spmd.halo {"x"} %arg0 dim 0 of 32 windows 32 from -1 stride 1 span 3
// CHECK-NEXT:  linalg.conv_1d ins(%[[HALO]], %arg1 : tensor<10xf32>, tensor<3xf32>) outs(%arg2 : tensor<8xf32>)
// LOCAL-LABEL: @a_padded_convolution_gets_one_halo
// LOCAL-DAG:   spmd.shift {"x"} %{{.*}} by 1 {{.*}} : tensor<1xf32>
// LOCAL-DAG:   spmd.shift {"x"} %{{.*}} by -1 {{.*}} : tensor<1xf32>
func.func @a_padded_convolution_gets_one_halo(%x: !x {spmd.sharding = #split}, %w: tensor<3xf32>, %init: !x) -> !x {
  %0 = tensor.pad %x low[1] high[1] {
  ^bb0(%i: index):
    %zero = arith.constant 0.0 : f32
    tensor.yield %zero : f32
  } : !x to tensor<34xf32>
  %1 = linalg.conv_1d ins(%0, %w : tensor<34xf32>, tensor<3xf32>) outs(%init : !x) -> !x
  return %1 : !x
}
