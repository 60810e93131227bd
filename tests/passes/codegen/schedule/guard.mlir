// RUN: spmd-opt %s --split-input-file --exec-fuse --exec-guard --exec-schedule | FileCheck %s

// CHECK-LABEL: @state_waits_for_the_last_check
// CHECK:      exec.launch {{.*}} outs(%[[NEXT:[0-9]+]] :
// CHECK-NEXT: exec.launch @check
// CHECK-NEXT: exec.guard
// CHECK-NEXT: exec.copy %[[NEXT]] into %arg0
func.func @state_waits_for_the_last_check(%w: tensor<8xf32>, %ok: tensor<3xi1>) -> (tensor<8xf32> {spmd.updates = 0}) {
  %next = nn.exp %w : (tensor<8xf32>) -> tensor<8xf32>
  nn.check %ok, "no" : tensor<3xi1>
  return %next : tensor<8xf32>
}

// -----

// CHECK-LABEL: @without_state_there_is_nothing_to_guard
// CHECK-NOT: exec.guard
func.func @without_state_there_is_nothing_to_guard(%ok: tensor<3xi1>) {
  nn.check %ok, "no" : tensor<3xi1>
  return
}

// -----

// CHECK-LABEL: @a_cache_is_written_in_place_before_a_check
// CHECK:      exec.launch @scatter{{.*}} outs(%arg0 :
// CHECK-NEXT: exec.launch @check
// CHECK-NEXT: return %arg0
func.func @a_cache_is_written_in_place_before_a_check(%cache: tensor<64xf32> {spmd.role = "state", spmd.cache},
    %at: tensor<2xi64>, %new: tensor<2xf32>, %ok: tensor<3xi1>) -> (tensor<64xf32> {spmd.updates = 0}) {
  %next = nn.scatter %cache, %at, %new dim 0 : (tensor<64xf32>, tensor<2xi64>, tensor<2xf32>) -> tensor<64xf32>
  nn.check %ok, "no" : tensor<3xi1>
  return %next : tensor<64xf32>
}
