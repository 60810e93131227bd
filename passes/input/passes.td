include "mlir/Pass/PassBase.td"

def VerifyLimitsPass : Pass<"spmd-verify-limits"> {
  let summary = "Refuses a program that is beyond the compiler's limits";
  let description = [{
    Checks each tensor's rank and size, and how deeply regions are nested.
    `spmd-opt` runs it first, unless `--pass-pipeline` names the whole pipeline.
  }];
}
