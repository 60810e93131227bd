include "mlir/Pass/PassBase.td"

def BindCustomOpsPass : Pass<"nn-bind-custom-ops", "::mlir::ModuleOp"> {
  let summary = "Gives users' ops the bodies and kernels that rule files name";
  let description = [{
    Each such op becomes a `nn.custom`, whose rule is spelled out for its
    shapes and whose body is fitted to its sizes. It needs neither the rule
    file nor a plugin afterwards.
  }];
  let dependentDialects = [
    "::mlir::func::FuncDialect", "::shardwright::nn::NNDialect",
    "::shardwright::spmd::SpmdDialect"
  ];
}

def InlineCustomOpsPass : Pass<"nn-inline-custom-ops", "::mlir::ModuleOp"> {
  let summary = "Replaces each custom op by its body, run on a device's shards";
  let description = [{
    The splits of the op's operands and results are followed through the body,
    and no collective is added: if the op's rule is wrong, so are the values.
    Padding is masked before each of the body's reductions, and its positional
    ops learn their offsets. An op with kernels leaves a `nn.kernel_call`.
  }];
  let dependentDialects = ["::shardwright::spmd::SpmdDialect"];
}

def SelectKernelsPass : Pass<"nn-select-kernels", "::mlir::ModuleOp"> {
  let summary = "Chooses between a custom op's kernel and its body";
  let description = [{
    A `nn.kernel_call` keeps the target's kernel and loses its references, or,
    if there is no such kernel, is replaced by them.
  }];
  let options = [
    Option<"target", "target", "std::string", "\"cpu\"", "cpu or cuda">,
  ];
}
