// RUN: spmd-opt %s --spmd-pipeline | FileCheck %s

spmd.mesh @mesh = <["x"=4]>

// Its region interface does not say which values become its results.
// CHECK-LABEL: @forall_works_on_whole_tensors
// CHECK-NEXT: %[[WHOLE:.*]] = spmd.all_gather {"x"} %arg0
// CHECK-NEXT: %[[LOOP:.*]] = scf.forall {{.*}} = %[[WHOLE]]) -> (tensor<8xf32>)
// CHECK:      spmd.all_slice {"x"} %[[LOOP]]
func.func @forall_works_on_whole_tensors(
    %x: tensor<8xf32> {spmd.sharding = #spmd.sharding<@mesh, [{"x"}]>}, %y: tensor<1xf32>)
    -> (tensor<8xf32> {spmd.sharding = #spmd.sharding<@mesh, [{"x"}]>}) {
  %0 = scf.forall (%i) in (2) shared_outs(%out = %x) -> tensor<8xf32> {
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %y into %out[%i] [1] [1] : tensor<1xf32> into tensor<8xf32>
    }
  }
  return %0 : tensor<8xf32>
}
