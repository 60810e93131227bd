#include "shardwright/rules/nn/rules.h"

namespace shardwright::nn {

void addCacheRules(spmd::RuleTable &rules) {
  rules.add("nn.cache_prefix", "x(... t d), n() -> y(... t d)  whole t");
  rules.add("nn.cache_attention",
            "q(b (g r) s d), k(b g t d), v(b g t e), n(), mask(b (g r) s t)?"
            " -> y(b (g r) s e)  whole t d e; product b g r s t d");
}

} // namespace shardwright::nn
