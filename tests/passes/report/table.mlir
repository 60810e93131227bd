// RUN: spmd-opt %s --spmd-report -o /dev/null | FileCheck %s --strict-whitespace --match-full-lines

// Equal layers share a row, and a name cannot steer the terminal.
//      CHECK:Mesh model=2: 2 devices
//CHECK-EMPTY:
// CHECK-NEXT:  count  per device  tensor      role       type       sharding  local shape
// CHECK-NEXT:      2     8.00 kB  h.*.weight  parameter  f32[2000]  [model]   [1000]
// CHECK-NEXT:      1     4.00 kB  ?[31m.0     input      f32[1000]  [null]    [1000]
//CHECK-EMPTY:
// CHECK-NEXT:  count     sent  collective  axes   source    module
// CHECK-NEXT:      2  8.00 kB  all_reduce  model  net.py:7  h.*.mlp
// CHECK-NEXT:                    a sum: before -> after
//CHECK-EMPTY:
// CHECK-NEXT:Per device and step
// CHECK-NEXT:  sent     8.00 kB
// CHECK-NEXT:  products 0 FLOP
// CHECK-NEXT:  memory   12.0 kB: inputs 4.00 kB, parameters 8.00 kB
spmd.mesh @mesh = <["model"=2]>
#split = #spmd.sharding<@mesh, [{"model"}]>
func.func @main(
    %a: tensor<1000xf32> {spmd.name = "h.0.weight", spmd.role = "parameter", spmd.global_shape = array<i64: 2000>, spmd.sharding = #split},
    %b: tensor<1000xf32> {spmd.name = "h.1.weight", spmd.role = "parameter", spmd.global_shape = array<i64: 2000>, spmd.sharding = #split},
    %x: tensor<1000xf32> {spmd.name = "\1B[31m.0"}) attributes {spmd.partitioned} {
  %0 = spmd.all_reduce sum{"model"} %x on @mesh {spmd.cause = "a sum", spmd.from = "before", spmd.to = "after"}
      : tensor<1000xf32> loc("h.0.mlp"("/models/net.py":7:0))
  %1 = spmd.all_reduce sum{"model"} %0 on @mesh {spmd.cause = "a sum", spmd.from = "before", spmd.to = "after"}
      : tensor<1000xf32> loc("h.1.mlp"("/models/net.py":7:0))
  return
}
