#ifndef SHARDWRIGHT_RULES_ADAPT_INTERFACE_TD
#define SHARDWRIGHT_RULES_ADAPT_INTERFACE_TD

include "mlir/IR/OpBase.td"

def Spmd_AdaptOpInterface : OpInterface<"AdaptOpInterface"> {
  let cppNamespace = "::shardwright::spmd";
  let description = [{
    An op that needs more than new types to run on shards: its attributes repeat
    a shape, say, or its body reads an index.
  }];
  let methods = [
    InterfaceMethod<[{
        Called if the op is split, once all types are local. `Position` tells
        where its shards lie. The builder stands before the op, which may be
        changed, or replaced and erased.
      }],
      "void", "adaptToShards", (ins "::mlir::OpBuilder &":$builder)>
  ];
}

#endif // SHARDWRIGHT_RULES_ADAPT_INTERFACE_TD
