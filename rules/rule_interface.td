#ifndef SHARDWRIGHT_RULES_RULE_INTERFACE_TD
#define SHARDWRIGHT_RULES_RULE_INTERFACE_TD

include "mlir/IR/OpBase.td"

def Spmd_ShardingRuleOpInterface : OpInterface<"ShardingRuleOpInterface"> {
  let cppNamespace = "::shardwright::spmd";
  let description = [{
    An op that states its own sharding rule. Attach it as an external model to
    an op that you do not own. A rule file's rule for the op comes before it.
  }];
  let methods = [
    InterfaceMethod<[{
        The rule, in the notation of rule files but without the op's name; empty
        if the op has none. It may depend on the op's types, regions and
        inherent attributes, and on nothing else.
      }],
      "::std::string", "getShardingRule">,
    InterfaceMethod<[{
        The name by which rule files know the op. One that stands for many, such
        as a call of a custom op, gives the name of the one that it stands for.
      }],
      "::llvm::StringRef", "getRuleName", (ins), "",
      [{ return $_op->getName().getStringRef(); }]>
  ];
}

#endif // SHARDWRIGHT_RULES_RULE_INTERFACE_TD
