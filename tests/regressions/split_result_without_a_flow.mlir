// RUN: spmd-opt %s --spmd-propagate --spmd-local-shapes --verify-diagnostics
// RUN: spmd-opt %s --spmd-pipeline | FileCheck %s

// CHECK: scf.forall {{.*}} -> (tensor<8xf32>)
spmd.mesh @mesh = <["x"=4]>
func.func @main(%x: tensor<8xf32> {spmd.sharding = #spmd.sharding<@mesh, [{}]>})
    -> (tensor<8xf32> {spmd.sharding = #spmd.sharding<@mesh, [{"x"}]>}) {
  // expected-error @+2 {{needs its tensors in other shardings}}
  // expected-note @+1 {{inserts the collectives}}
  %0 = scf.forall (%i) in (2) shared_outs(%out = %x) -> tensor<8xf32> {
    scf.forall.in_parallel {
    }
  }
  return %0 : tensor<8xf32>
}
