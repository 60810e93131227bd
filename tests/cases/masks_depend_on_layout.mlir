// RUN: spmd-check %s --target cpu --print collectives,values > %t
// RUN: spmd-check %s --target cpu --print collectives,values --plan '{mesh: {x: 2}, shard: {arg0: [x, null]}}' >> %t
// RUN: spmd-check %s --target cpu --print collectives,values --plan '{mesh: {x: 3}, shard: {arg0: [x, null]}}' >> %t
// RUN: spmd-check %s --target cpu --print collectives,values --plan '{mesh: {x: 4}, shard: {arg0: [x, null]}}' >> %t
// RUN: spmd-check %s --target cpu --print collectives,values --plan '{mesh: {x: 2}, shard: {arg0: [null, x]}}' >> %t
// RUN: spmd-check %s --target cpu --print collectives,values --plan '{mesh: {x: 3}, shard: {arg0: [null, x]}}' >> %t
// RUN: spmd-check %s --target cpu --print collectives,values --plan '{mesh: {x: 4}, shard: {arg0: [null, x]}}' >> %t
// RUN: FileCheck %s < %t

// CHECK:         collectives: 0
// CHECK:         mask = [[MASK:.*0, 1.*1, 0.*]]
// CHECK:         collectives: 0
// CHECK:         mask = [[MASK]]
// CHECK:         collectives: 0
// CHECK:         mask = [[MASK]]
// CHECK:         collectives: 0
// CHECK:         mask = [[MASK]]
// CHECK:         collectives: 0
// CHECK:         mask = [[MASK]]
// CHECK:         collectives: 0
// CHECK:         mask = [[MASK]]
// CHECK:         collectives: 0
// CHECK:         mask = [[MASK]]

func.func @main(%x: tensor<8x8xf32> {check.value = 1.0})
    -> (tensor<8x8xf32>, tensor<8x8xi1> {spmd.name = "mask"}) {
  %y, %mask = nn.dropout %x {p = 0.5} : (tensor<8x8xf32>) -> (tensor<8x8xf32>, tensor<8x8xi1>)
  return %y, %mask : tensor<8x8xf32>, tensor<8x8xi1>
}
