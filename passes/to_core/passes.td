include "mlir/Pass/PassBase.td"

def ToCorePass : Pass<"nn-to-core", "::mlir::ModuleOp"> {
  let summary = "Expands every op into the core of the nn dialect";
  let description = [{
    Inlines calls, replaces each op by its expansion until none has one, then
    folds and merges equal ops. What remains is all that the interpreter and the
    back ends implement:

    - the elementwise ops, `nn.constant` and `nn.iota`;
    - `nn.broadcast`, `reshape`, `transpose`, `slice`, `concat`, `pad`,
      `dynamic_slice` and `dynamic_update`;
    - `nn.reduce` other than `mean`, `nn.cumsum` and `nn.einsum`;
    - `nn.embedding`, `nn.gather`, their gradients, and `nn.check`;
    - `nn.kernel_call`, where a custom op has a kernel for the target.

    No op depends on its shard's position any more: offsets have become
    arithmetic on `spmd.axis_index`.
  }];
  let dependentDialects = [
    "::shardwright::nn::NNDialect",
    "::shardwright::spmd::SpmdDialect",
  ];
}
