include "mlir/Pass/PassBase.td"

def LoadRulesPass : Pass<"spmd-load-rules", "::mlir::ModuleOp"> {
  let summary = "Writes the rules of rule files into the module";
  let description = [{
    The rules go into the module's `spmd.rules` attribute, where the sharding
    passes find them. They come before built-in rules and op interfaces.
  }];
  let options = [
    ListOption<"files", "files", "std::string", "The rule files">
  ];
}
