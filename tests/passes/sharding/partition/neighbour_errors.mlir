// RUN: spmd-opt %s --split-input-file --verify-diagnostics

spmd.mesh @mesh = <["x"=4]>
func.func @shift_of_a_whole_tensor(%x: tensor<4xf32>) {
  // expected-error @below {{has a meaning only in per-device code; put it in a spmd.manual over its axes}}
  %y = spmd.shift {"x"} %x by 1 on @mesh : tensor<4xf32>
  return
}

// -----

spmd.mesh @mesh = <["x"=4]>
func.func @position_outside_the_group(%x: tensor<4xf32>) attributes {spmd.partitioned} {
  // expected-error @below {{has position 4 in a group of 4}}
  %y = spmd.permute_pairs {"x"} %x from [0] to [4] on @mesh : tensor<4xf32>
  return
}

// -----

spmd.mesh @mesh = <["x"=4]>
func.func @two_senders_to_one(%x: tensor<4xf32>) attributes {spmd.partitioned} {
  // expected-error @below {{has position 2 twice in one list}}
  %y = spmd.permute_pairs {"x"} %x from [0, 1] to [2, 2] on @mesh : tensor<4xf32>
  return
}

// -----

spmd.mesh @mesh = <["x"=4]>
func.func @halo_of_another_size(%x: tensor<2xf32>) attributes {spmd.partitioned} {
  // expected-error @below {{needs a result, and any base, of type 'tensor<4xf32>'}}
  %y = spmd.halo {"x"} %x dim 0 of 8 windows 8 from -1 stride 1 span 3 on @mesh : tensor<2xf32> -> tensor<3xf32>
  return
}
