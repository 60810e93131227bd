#include "shardwright/rules/nn/rules.h"

#include "shardwright/dialects/nn/neural_ops.h"
#include "shardwright/dialects/nn/ring_schedule.h"

namespace shardwright::nn {

/// Adds the `ring` clause that prices the op's schedule.
template <typename OpT>
static auto withRing(std::string rule) {
  return [rule = std::move(rule) + "; ring t = s or g"](mlir::Operation *any) {
    auto op = llvm::cast<OpT>(any);
    RingSchedule schedule = chooseRingSchedule(op);
    if (schedule == RingSchedule::Window)
      return rule + " within " + std::to_string(*op.getWindow() - 1);
    return schedule == RingSchedule::Mirrored ? rule + " mirrored" : rule;
  };
}

void addNeuralRules(spmd::RuleTable &rules) {
  const std::string alongDim =
      " -> y(a... k b...)  length a... = dim; expand k";
  rules.add("nn.softmax", "x(a... k b...)" + alongDim);
  rules.add("nn.log_softmax", "x(a... k b...)" + alongDim);
  rules.add("nn.softmax_grad", "dy(a... k b...), x(a... k b...)" + alongDim);

  const std::string norm = "  length rows... = axis; expand h...";
  rules.add("nn.layer_norm", "x(rows... h...), w(h...)?, b(h...)?"
                             " -> y(rows... h...), m(rows...), r(rows...)" +
                                 norm);
  rules.add(
      "nn.layer_norm_grad",
      "dy(rows... h...), x(rows... h...), m(rows...), r(rows...), w(h...)?"
      " -> dx(rows... h...), dw(h...), db(h...)" +
          norm + "; reduce sum rows...");
  rules.add("nn.rms_norm",
            "x(rows... h...), w(h...)? -> y(rows... h...), r(rows...)" + norm);
  rules.add("nn.rms_norm_grad",
            "dy(rows... h...), x(rows... h...), r(rows...), w(h...)?"
            " -> dx(rows... h...), dw(h...)" +
                norm + "; reduce sum rows...");

  rules.add("nn.uniform", "key(n...)? -> y(...)  whole n...; positional");
  rules.add("nn.categorical", "x(... c), key(n...)? -> y(... _)"
                              "  whole n...; expand c; positional");
  rules.add("nn.dropout", "x(...), key(n...)? -> y(...), mask(...)"
                          "  whole n...; positional; keeps sum: x -> y");
  rules.add("nn.dropout_grad",
            "dy(...), mask(...) -> dx(...)  keeps sum: dy -> dx");

  // Each of g key heads serves r query heads. A mask keeps all its keys, so
  // that it need not travel with them.
  const std::string qkv = "q(... (g r) s d), k(... g t d), v(... g t e), ";
  const std::string options = "mask(... (g r) s _)?, key(n...)?, "
                              "qdoc(... _ s _)?, kdoc(... _ _ _)? -> ";
  const std::string output = "y(... (g r) s e), lse(... (g r) s)";
  const std::string dy = "dy(... (g r) s e), ";
  const std::string gradients = "dq(... (g r) s d), dk(... g t d), "
                                "dv(... g t e), ds(... (g r) s _)?";
  const std::string attention =
      "  whole d e n...; product ... g r s t d; positional";
  rules.add("nn.attention",
            withRing<AttentionOp>(qkv + options + output + attention));
  rules.add("nn.attention_grad",
            withRing<AttentionGradOp>(dy + qkv + output + ", " + options +
                                      gradients + attention +
                                      "; reduce sum r s"));

  const std::string statistics = "largest(... (g r) s), total(... (g r) s)";
  const std::string part = attention + "; whole s t";
  rules.add("nn.attention_part", qkv + "place(_), " + options +
                                     "y(... (g r) s e), " + statistics + part);
  rules.add("nn.attention_part_grad",
            dy + qkv + statistics + ", expected(... (g r) s), place(_), " +
                options + gradients + part + "; reduce sum r");
}

} // namespace shardwright::nn
