// RUN: not spmd-compile %s 2>&1 | FileCheck %s

// CHECK: condition_defined_in_its_branch.mlir:{{[0-9]+:[0-9]+}}: error:
func.func @main() {
  scf.if %condition {
    %condition = arith.constant true
  }
  return
}
