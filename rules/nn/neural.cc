#include "shardwright/rules/nn/rules.h"

namespace shardwright::nn {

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

  // Each of g key heads serves r query heads.
  const std::string qkv = "q(... (g r) s d), k(... g t d), v(... g t e), ";
  const std::string options = "mask(... (g r) s t)?, key(n...)? -> ";
  const std::string output = "y(... (g r) s e), lse(... (g r) s)";
  const std::string attention =
      "  whole t d e n...; product ... g r s t d; positional";
  rules.add("nn.attention", qkv + options + output + attention);
  rules.add("nn.attention_grad",
            "dy(... (g r) s e), " + qkv + output + ", " + options +
                "dq(... (g r) s d), dk(... g t d), dv(... g t e), "
                "ds(... (g r) s t)?" +
                attention + "; reduce sum r s");
}

} // namespace shardwright::nn
