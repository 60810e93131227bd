// RUN: spmd-opt %s --split-input-file --exec-schedule --verify-diagnostics

func.func @not_fused(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @+1 {{cannot be scheduled; run --exec-fuse first}}
  %y = nn.exp %x : (tensor<4xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

// expected-error @+1 {{it must be one block on tensors of static shape}}
func.func @scheduled_already(%x: memref<4xf32>) {
  return
}

// -----

// expected-error @+1 {{has a result 1 that must update an argument of its own type, which no other result updates}}
func.func @two_updates(%x: tensor<4xf32>) -> (tensor<4xf32> {spmd.updates = 0}, tensor<4xf32> {spmd.updates = 0}) {
  return %x, %x : tensor<4xf32>, tensor<4xf32>
}
