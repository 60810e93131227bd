// RUN: spmd-opt %s --split-input-file --verify-diagnostics

// expected-error@+1 {{the mesh has two axes named "x"}}
spmd.mesh @mesh = <["x"=2, "x"=2]>

// -----
// expected-error@+1 {{the axis "x" has size 0, but needs at least one device}}
spmd.mesh @mesh = <["x"=0]>

// -----
// expected-error@+1 {{a mesh has at most 1073741824 devices}}
spmd.mesh @mesh = <["x"=65536, "y"=65536]>

// -----
// expected-error@+1 {{'?' must be the last entry of a dimension}}
func.func private @f(tensor<4xf32> {spmd.sharding = #spmd.sharding<@mesh, [{?, "x"}]>})

// -----
// expected-error@+1 {{expected a priority}}
func.func private @f(tensor<4xf32> {spmd.sharding = #spmd.sharding<@mesh, [{"x"}q1]>})

// -----
// expected-error@+1 {{expected 'sum', 'max' or 'min'}}
func.func private @f(tensor<4xf32> {spmd.sharding = #spmd.sharding<@mesh, [{}], partial = mean{"x"}>})

// -----
// expected-error@+1 {{a sub-axis (m)n needs m >= 1 and n >= 2}}
func.func private @f(tensor<4xf32> {spmd.sharding = #spmd.sharding<@mesh, [{"x":(1)1}]>})

// -----
// expected-error@+1 {{a mesh axis needs a name}}
spmd.mesh @mesh = <[""=2]>

// -----
// expected-error@+1 {{expected a priority, from p0 to p65535}}
func.func private @f(tensor<4xf32> {spmd.sharding = #spmd.sharding<@mesh, [{"x"}p65536]>})
