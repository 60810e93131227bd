#ifndef SHARDWRIGHT_DIALECTS_SPMD_INTERFACES_TD
#define SHARDWRIGHT_DIALECTS_SPMD_INTERFACES_TD

include "mlir/IR/OpBase.td"

def Spmd_ExpandOpInterface : OpInterface<"ExpandOpInterface"> {
  let cppNamespace = "::shardwright::spmd";
  let description = [{
    An op that can be written as simpler ops. An op whose rule has `expand`
    factors implements this, and is expanded when one of them is split.
  }];
  let methods = [
    InterfaceMethod<[{
        Builds the op's parts at the builder's insertion point, and returns a
        replacement for each result. Builds and returns nothing if the op is as
        simple as it gets. The op itself is left in place.
      }],
      "::llvm::SmallVector<::mlir::Value>", "expand",
      (ins "::mlir::OpBuilder &":$builder)>
  ];
}

#endif // SHARDWRIGHT_DIALECTS_SPMD_INTERFACES_TD
