// RUN: not spmd-check %s --plan '{microbatches: 2}' 2>&1 | FileCheck %s --check-prefix=SERIAL
// RUN: sed 's/<5x/<?x/g; s/{"x"}, {}/{}, {}/' %s | not spmd-check - 2>&1 | FileCheck %s --check-prefix=DYNAMIC

spmd.mesh @mesh = <["x"=2]>

// DYNAMIC: :[[@LINE+1]]:17: error: 'arg0' must be a tensor of static shape to be run
func.func @main(%x: tensor<5x3xf32> {spmd.sharding = #spmd.sharding<@mesh, [{"x"}, {}]>},
                %init: tensor<3xf32>) -> tensor<3xf32> {
  // SERIAL: :[[@LINE+1]]:8: error: 'linalg.reduce' op cannot be split into microbatches or tiles
  %0 = linalg.reduce {arith.addf} ins(%x : tensor<5x3xf32>) outs(%init : tensor<3xf32>) dimensions = [0]
  return %0 : tensor<3xf32>
}
