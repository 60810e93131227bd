include "mlir/Pass/PassBase.td"

def SerializePass : Pass<"nn-serialize", "::mlir::ModuleOp"> {
  let summary = "Turns each serial axis into loops";
  let description = [{
    In a partitioned program, the ops that differ along a serial axis become the
    body of an `scf.for`. Its all-reduces over that axis become accumulators,
    and its all-gathers fill their result part by part. A reduction that the
    body itself needs, such as a mean's count, gets an earlier loop. Calls are
    inlined first.
  }];
  let dependentDialects = [
    "::mlir::scf::SCFDialect", "::shardwright::nn::NNDialect",
    "::shardwright::spmd::SpmdDialect"
  ];
}

def LocalizePass : Pass<"nn-localize", "::mlir::ModuleOp"> {
  let summary = "Leaves only collectives that are one call on contiguous memory";
  let description = [{
    Slices, padding fills and `make_partial` become `nn` ops. Every other
    collective is brought to dimension 0 and to even sizes, by pads, slices and
    transposes that fuse into its neighbours.
  }];
  let dependentDialects = [
    "::shardwright::nn::NNDialect", "::shardwright::spmd::SpmdDialect"
  ];
}

def BucketCollectivesPass : Pass<"nn-bucket-collectives", "::mlir::ModuleOp"> {
  let summary = "Flattens small collectives into one";
  let description = [{
    Joins reductions that no matrix product waits for, such as those of
    gradients, and gathers of parameters, up to the function's
    `spmd.bucket_bytes` (4 MiB by default; 0 turns this off). With
    `spmd.regather` a bucket holds little more than the largest parameter, so
    that flattening does not undo the saving in memory.
  }];
  let dependentDialects = ["::shardwright::nn::NNDialect"];
}
