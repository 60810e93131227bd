// RUN: spmd-opt %s --spmd-report --verify-diagnostics

spmd.mesh @a = <["x"=2]>
// expected-error @below {{a report covers one mesh}}
spmd.mesh @b = <["x"=2]>

func.func @main() attributes {spmd.partitioned} {
  return
}
