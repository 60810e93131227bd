// RUN: spmd-opt %s --split-input-file --exec-schedule --verify-diagnostics | FileCheck %s

!t = tensor<4x4xf32>
module attributes {spmd.phase = "fused"} {
  // The next backward pass may come before this microbatch's deferred pass.
  // CHECK-LABEL: @a_carried_value_is_in_place_when_its_pass_ends
  // CHECK:      scf.for
  // CHECK:      exec.matmul {{.*}} into %[[NEXT:[0-9]+]][
  // CHECK-NEXT: exec.copy %[[NEXT]] into
  // CHECK-NEXT: exec.transfer with 0 send
  // CHECK-NEXT: exec.matmul {{.*}} accumulate
  // CHECK-NEXT: exec.lag = 1
  func.func @a_carried_value_is_in_place_when_its_pass_ends(%a: !t, %b: !t) -> (!t, !t) {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c4 = arith.constant 4 : index
    %e = tensor.empty() : !t
    %r:2 = scf.for %i = %c0 to %c4 step %c1 iter_args(%early = %a, %late = %b) -> (!t, !t) {
      %x = exec.transfer with 0 recv(%e : !t) -> !t
      exec.transfer with 1
      %next = exec.matmul [1, 1, 4, 4, 4] %early[%c0] [0, 0, 4, 1], %x[%c0] [0, 0, 4, 1]
          into %e[%c0] [0, 0, 4, 1] : !t, !t into !t -> !t
      exec.transfer with 0 send(%x : !t)
      %sum = exec.matmul [1, 1, 4, 4, 4] %x[%c0] [0, 0, 4, 1], %x[%c0] [0, 0, 4, 1]
          accumulate into %late[%c0] [0, 0, 4, 1] : !t, !t into !t -> !t
      scf.yield %next, %sum : !t, !t
    } {exec.lag = 1, exec.lead = 0}
    return %r#0, %r#1 : !t, !t
  }
}

// -----

!t = tensor<4x4xf32>
module attributes {spmd.phase = "fused"} {
  // CHECK-LABEL: @what_is_sent_is_not_overwritten
  // CHECK:      exec.transfer with 0 send(%[[SENT:[0-9]+]] :
  // CHECK-NEXT: exec.copy %[[SENT]] into %[[OWN:[0-9]+]]
  // CHECK-NEXT: exec.matmul {{.*}} accumulate into %[[OWN]][
  func.func @what_is_sent_is_not_overwritten(%a: !t) {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c4 = arith.constant 4 : index
    %e = tensor.empty() : !t
    scf.for %i = %c0 to %c4 step %c1 {
      exec.transfer with 0
      %x = exec.transfer with 1 recv(%e : !t) -> !t
      exec.transfer with 0 send(%x : !t)
      %sum = exec.matmul [1, 1, 4, 4, 4] %a[%c0] [0, 0, 4, 1], %a[%c0] [0, 0, 4, 1]
          accumulate into %x[%c0] [0, 0, 4, 1] : !t, !t into !t -> !t
    } {exec.lag = 0, exec.lead = 0}
    return
  }
}

// -----

!t = tensor<4x4xf32>
module attributes {spmd.phase = "fused"} {
  func.func @carried_across_passes(%a: !t) -> !t {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c4 = arith.constant 4 : index
    // expected-error @+1 {{uses a carried value in another pass than that which gives it its next value}}
    %r = scf.for %i = %c0 to %c4 step %c1 iter_args(%old = %a) -> !t {
      exec.transfer with 0
      exec.transfer with 1
      exec.transfer with 0 send(%old : !t)
      %sum = exec.matmul [1, 1, 4, 4, 4] %a[%c0] [0, 0, 4, 1], %a[%c0] [0, 0, 4, 1]
          accumulate into %old[%c0] [0, 0, 4, 1] : !t, !t into !t -> !t
      scf.yield %sum : !t
    } {exec.lag = 1, exec.lead = 0}
    return %r : !t
  }
}

// -----

module attributes {spmd.phase = "fused"} {
  func.func @negative_lag() {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    // expected-error @+1 {{needs an i64 from 0 up in 'exec.lag'}}
    scf.for %i = %c0 to %c1 step %c1 {
      exec.transfer with 0
      exec.transfer with 1
      exec.transfer with 0
    } {exec.lag = -1, exec.lead = 0}
    return
  }
}
