#include "shardwright/dialects/nn/loss_ops.h"
#include "shardwright/rules/nn/rules.h"

using namespace mlir;

namespace shardwright::nn {

static std::string writeCrossEntropyRule(Operation *op) {
  std::string operands = "x(... c), labels(...), w(c)? -> ";
  return cast<CrossEntropyOp>(op).getReduction() == LossReduction::None
             ? operands + "loss(...), lse(...)  expand c"
             : operands + "loss(), lse(...)  expand ... c";
}

static std::string writeTiledClauses(int64_t tiles) {
  return "  expand ... c d; product ... c d; inner d; tile ... = " +
         std::to_string(tiles);
}

void addLossRules(spmd::RuleTable &rules) {
  rules.add("nn.cross_entropy", writeCrossEntropyRule);
  rules.add("nn.cross_entropy_grad",
            "dloss(...), x(... c), labels(...), lse(...), w(c)? -> dx(... c)"
            "  expand c");
  const std::string ctc = "x(b t c), labels(b s), frames(b), counts(b) -> ";
  rules.add("nn.ctc_loss", ctc + "loss(b)  whole t c s");
  rules.add("nn.ctc_loss_grad", "dloss(b), " + ctc + "dx(b t c)  whole t c s");
  rules.add("nn.linear_cross_entropy", [](Operation *op) {
    auto loss = cast<LinearCrossEntropyOp>(op);
    bool perRow = loss.getReduction() == LossReduction::None;
    return std::string("x(... d), w(c d), labels(...), b(c)? -> ") +
           (perRow ? "loss(...)" : "loss()") +
           writeTiledClauses(loss.getTileFactor());
  });
  rules.add("nn.linear_cross_entropy_grad", [](Operation *op) {
    return "dloss(...), x(... d), w(c d), labels(...), b(c)?"
           " -> dx(... d), dw(c d), db(c)" +
           writeTiledClauses(
               cast<LinearCrossEntropyGradOp>(op).getTileFactor());
  });
}

} // namespace shardwright::nn
