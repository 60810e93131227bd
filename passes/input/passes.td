include "mlir/Pass/PassBase.td"

def VerifyInputPass : Pass<"spmd-verify-input"> {
  let summary = "Refuses a program that is beyond the limits, or has a stray attribute";
  let description = [{
    Checks each tensor's rank and size, how deeply regions are nested, that no value
    is used before it is defined, and that each attribute of an `nn`, `spmd` or
    `exec` op is its own or another dialect's.
    `spmd-opt` runs it first, unless `--pass-pipeline` names the whole pipeline.
  }];
}
