// RUN: spmd-opt %s --exec-fuse --spmd-insert-reshards --exec-schedule | FileCheck %s

// CHECK: exec.launch
// CHECK-NOT: spmd.sharding
func.func @main(%w: tensor<8xf32>, %g: tensor<8xf32>) -> (tensor<8xf32> {spmd.updates = 0}) {
  %next = nn.sub %w, %g : (tensor<8xf32>, tensor<8xf32>) -> tensor<8xf32>
  return %next : tensor<8xf32>
}
