include "mlir/Pass/PassBase.td"

def AssignStagesPass : Pass<"nn-assign-stages", "::mlir::ModuleOp"> {
  let summary = "Gives each op of the model the stage of its layer";
  let description = [{
    Reads the plan's `stages`. An op outside the mapped layers joins the latest
    stage of its operands. The stage goes into the op's location, which its
    gradient, its expansion and its reshards inherit, so no later pass needs to
    know of stages. Text keeps it with `--mlir-print-debuginfo`.
  }];
  let options = [
    Option<"plan", "plan", "std::string", "", "The plan's file">
  ];
  let dependentDialects = [
    "::shardwright::exec::ExecDialect", "::shardwright::spmd::SpmdDialect"
  ];
}

def SplitSumsPass : Pass<"nn-split-sums", "::mlir::ModuleOp"> {
  let summary = "Lets each stage add up its own terms of a sum";
  let description = [{
    A shared weight's gradient then crosses stages once in a step, and not once
    for each microbatch, and no stage waits for another's part of the gradient
    norm. It runs on the partitioned program, before `--nn-serialize`.
  }];
}

def CutStagesPass : Pass<"nn-cut-stages", "::mlir::ModuleOp"> {
  let summary = "Replaces the program by one function for each stage";
  let description = [{
    A value that another stage needs goes there by an `exec.transfer`. What
    follows from inputs and constants alone is computed wherever it is needed,
    and a parameter is held by each stage that reads it. A loop over microbatches
    is cut into each stage's forward and backward pass. It runs after
    `--nn-serialize`.
  }];
  let dependentDialects = [
    "::mlir::tensor::TensorDialect", "::shardwright::exec::ExecDialect"
  ];
}
