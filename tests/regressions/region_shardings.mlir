// RUN: spmd-opt %s --split-input-file --verify-diagnostics

spmd.mesh @mesh = <["x"=2]>
func.func @main(%x: tensor<4x4xf32>, %n: index) {
  // expected-error @+1 {{'spmd.region_shardings' uses the axis "x" twice}}
  scf.for %i = %n to %n step %n iter_args(%y = %x) -> tensor<4x4xf32> {
    scf.yield %y : tensor<4x4xf32>
  } {spmd.region_shardings = [[unit, #spmd.sharding<@mesh, [{"x"}, {"x"}]>]]}
  return
}

// -----

func.func @main(%n: index) {
  // expected-error @+1 {{has more shardings than a region has arguments}}
  scf.for %i = %n to %n step %n {
  } {spmd.region_shardings = [[unit, unit]]}
  return
}

// -----

// expected-error @+1 {{needs one entry per region}}
func.func @main() attributes {spmd.region_shardings = []} {
  return
}
