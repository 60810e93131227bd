#include "shardwright/dialects/nn/elementwise_ops.h"
#include "shardwright/rules/nn/rules.h"

using namespace mlir;

namespace shardwright::nn {

void addElementwiseRules(spmd::RuleTable &rules) {
  const std::string unary = "x(...) -> y(...) ";
  const std::string binary = "a(...), b(...) -> c(...) ";

  for (const char *op :
       {"nn.abs", "nn.not", "nn.floor", "nn.exp", "nn.log", "nn.sqrt",
        "nn.rsqrt", "nn.sin", "nn.cos", "nn.tanh", "nn.erf", "nn.sigmoid",
        "nn.relu", "nn.silu", "nn.gelu"})
    rules.add(op, unary);
  rules.add("nn.neg", unary + "keeps sum: x -> y");
  rules.add("nn.detach", unary + "keeps sum max min: x -> y");
  rules.add("nn.cast", [=](Operation *op) {
    return cast<CastOp>(op).getKeepsPartial() ? unary + "defers sum: x -> y"
                                              : unary;
  });

  for (const char *op : {"nn.and", "nn.or", "nn.xor", "nn.floor_div", "nn.rem",
                         "nn.pow", "nn.compare", "nn.random_bits"})
    rules.add(op, binary);
  rules.add("nn.add", binary + "keeps sum: a & b -> c");
  rules.add("nn.sub", binary + "keeps sum: a & b -> c");
  rules.add("nn.mul", binary + "keeps sum: a | b -> c");
  rules.add("nn.maximum", binary + "keeps max: a & b -> c");
  rules.add("nn.minimum", binary + "keeps min: a & b -> c");
  rules.add("nn.gelu_grad", binary + "keeps sum: a -> c");
  // Integer division rounds each contribution.
  rules.add("nn.div", [=](Operation *op) {
    return cast<DivOp>(op).getType().getElementType().isFloat()
               ? binary + "keeps sum: a -> c"
               : binary;
  });

  rules.add("nn.select", "p(...), a(...), b(...) -> c(...)"
                         "  keeps sum max min: a & b -> c");
}

} // namespace shardwright::nn
