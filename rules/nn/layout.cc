#include "shardwright/dialects/nn/layout_ops.h"
#include "shardwright/rules/nn/rules.h"
#include "shardwright/rules/reshape_rule.h"

using namespace mlir;

namespace shardwright::nn {

static const char *const kMovesData = " keeps sum max min: x -> y";

static std::string writeBroadcastRule(Operation *op) {
  auto broadcast = cast<BroadcastOp>(op);
  return "x(" + nameDims(broadcast.getDims()) + ") -> y(" +
         nameDims(broadcast.getResult()) + ")" + kMovesData;
}

static std::string writeTransposeRule(Operation *op) {
  auto transpose = cast<TransposeOp>(op);
  return "x(" + nameDims(transpose.getInput()) + ") -> y(" +
         nameDims(transpose.getPermutation()) + ")" + kMovesData;
}

/// Every device adds the padding, so a sum would count it more than once.
static std::string writePadRule(Operation *op) {
  Attribute value = cast<PadOp>(op).getValue();
  bool zero =
      value ==
      Builder(op->getContext()).getZeroAttr(cast<TypedAttr>(value).getType());
  return std::string("x(a... [k - low] b...) -> y(a... k b...)"
                     "  length a... = dim; copies; fill x = value;") +
         (zero ? kMovesData : " keeps max min: x -> y");
}

void addLayoutRules(spmd::RuleTable &rules) {
  const std::string alongDim =
      std::string(" -> y(a... _ b...)  length a... = dim;") + kMovesData;
  const std::string copied =
      std::string(" -> y(a... k b...)  length a... = dim; copies;") +
      kMovesData;

  rules.add("nn.constant", [](Operation *op) -> std::string {
    return cast<ConstantOp>(op).isScalar() ? "-> y(...)"
                                           : "-> y(...)  whole ...";
  });
  rules.add("nn.iota", "offset()? -> y(...)  positional");
  rules.add("nn.broadcast", writeBroadcastRule);
  rules.add("nn.reshape", spmd::writeReshapeRule);
  rules.add("nn.transpose", writeTransposeRule);
  rules.add("nn.slice", "x(a... [step * k + start] b...)" + copied);
  rules.add("nn.concat", "x(a... [k] b...)*" + copied);
  rules.add("nn.pad", writePadRule);
  rules.add("nn.dynamic_slice", "x(a... _ b...), offset()" + alongDim);
  rules.add("nn.dynamic_update",
            "x(a... _ b...), update(a... _ b...), offset() -> y(a... _ b...)"
            "  length a... = dim; keeps sum max min: x & update -> y");
  // Padding is set to true, the identity of "all".
  rules.add("nn.check", "condition(...) ->  reduce min ...");
}

} // namespace shardwright::nn
