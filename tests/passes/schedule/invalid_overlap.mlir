// RUN: spmd-opt %s --split-input-file --exec-overlap --verify-diagnostics

spmd.mesh @mesh = <["x"=2]>

func.func @overlapped_already(%x: tensor<4xf32>) -> tensor<4xf32> {
  %empty = tensor.empty() : tensor<4xf32>
  // expected-error @+1 {{is scheduled already; --exec-overlap runs once, between --exec-fuse and --exec-schedule}}
  %y = exec.collective all_reduce sum {"x"} on @mesh event 0 %x into %empty
      : tensor<4xf32> into tensor<4xf32> -> tensor<4xf32>
  exec.wait 0
  return %y : tensor<4xf32>
}

// -----

spmd.mesh @mesh = <["x"=2]>

func.func @on_buffers(%x: memref<4xf32>) {
  // expected-error @+1 {{is scheduled already}}
  exec.collective all_reduce sum {"x"} on @mesh %x into %x : memref<4xf32> into memref<4xf32>
  return
}
