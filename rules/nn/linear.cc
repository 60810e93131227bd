#include "shardwright/dialects/nn/linear_ops.h"
#include "shardwright/dialects/nn/routed_ops.h"
#include "shardwright/rules/nn/rules.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace shardwright::nn {

static std::string writeReduceRule(Operation *op) {
  auto reduce = cast<ReduceOp>(op);
  Shape kept =
      dropDims(getDimRange(0, getRank(reduce.getInput())), reduce.getDims());
  std::string rule =
      "x(" + nameDims(reduce.getInput()) + ") -> y(" + nameDims(kept) + ") ";
  if (reduce.getDims().empty())
    return rule;
  // The mean of the shards' means is not the mean.
  if (reduce.getKind() == ReduceKind::Mean)
    return rule + "expand" + nameDims(reduce.getDims()) + "; keeps sum: x -> y";
  return rule + llvm::formatv("reduce {0}{1}; keeps {0}: x -> y",
                              stringifyReduceKind(reduce.getKind()),
                              nameDims(reduce.getDims()))
                    .str();
}

/// The letters of an einsum, as factors.
static std::string spaced(StringRef term) {
  std::string names;
  for (char letter : term)
    names += {' ', letter};
  return names;
}

static std::string writeEinsumRule(Operation *op) {
  EinsumTerms terms = cast<EinsumOp>(op).getTerms();
  std::string contracted;
  for (char letter : terms.lhs)
    if (!terms.result.contains(letter))
      contracted += letter;
  std::string rule = "a(" + spaced(terms.lhs) + "), b(" + spaced(terms.rhs) +
                     ") -> c(" + spaced(terms.result) +
                     ") keeps sum: a | b -> c";
  if (!contracted.empty())
    rule += "; reduce sum" + spaced(contracted) + "; product" +
            spaced(contracted) + spaced(terms.result);
  return rule;
}

static std::string writeRoutedEinsumRule(Operation *op) {
  EinsumTerms terms = cast<RoutedEinsumOp>(op).getTerms();
  RouteLetters letters = cast<RoutedEinsumOp>(op).getLetters();
  std::string features, contracted;
  for (StringRef term : {terms.lhs, terms.rhs, terms.result})
    if (letters.hasExperts(term))
      features = letters.getFeatures(term);
  for (char letter : letters.ids.str() + features)
    if (!terms.result.contains(letter))
      contracted += letter;
  std::string rule = llvm::formatv(
      "a({0}), b({1}), ids({2}) -> c({3})  route{2} ={4}; masks{2}; "
      "product{2}{5}; keeps sum: a | b -> c",
      spaced(terms.lhs), spaced(terms.rhs), spaced(letters.ids),
      spaced(terms.result), spaced(letters.experts), spaced(features));
  return contracted.empty() ? rule : rule + "; reduce sum" + spaced(contracted);
}

void addLinearRules(spmd::RuleTable &rules) {
  rules.add("nn.reduce", writeReduceRule);
  rules.add("nn.top_k", [](Operation *op) {
    // In a sort, every element is a candidate.
    auto top = cast<TopKOp>(op);
    bool sorts = top.getInput().getType() == top.getValues().getType();
    return std::string("x(a... n b...) -> y(a... _ b...), ids(a... _ b...)"
                       "  length a... = dim; ") +
           (top.getWhole() || sorts ? "whole n" : "expand n");
  });
  rules.add("nn.argmax",
            "x(a... k b...) -> y(a... b...)  length a... = dim; expand k");
  rules.add("nn.cumsum", "x(a... k b...) -> y(a... k b...)"
                         "  length a... = dim; scan sum k; keeps sum: x -> y");
  rules.add("nn.cummax", "x(a... k b...) -> y(a... k b...)"
                         "  length a... = dim; scan max k; keeps max: x -> y");
  rules.add("nn.cumsum_grad",
            "dy(a... k b...) -> dx(a... k b...)"
            "  length a... = dim; scan reverse sum k; keeps sum: dy -> dx");
  rules.add("nn.matmul", "a(... m k), b(... k n) -> c(... m n)"
                         "  reduce sum k; product ... m k n;"
                         " keeps sum: a | b -> c");
  rules.add("nn.einsum", writeEinsumRule);
  rules.add("nn.routed_einsum", writeRoutedEinsumRule);
  rules.add("nn.grouped_matmul",
            "a(_ k), b(g k n), sizes(g) -> c(_ n)  whole g; reduce sum k;"
            " product k n; keeps sum: a | b -> c");
  rules.add("nn.grouped_outer",
            "a(r m), b(r n), sizes(g) -> c(g m n)  whole r g; product m n;"
            " keeps sum: a | b -> c");
  rules.add("nn.leading_rows", "x(r ...), count() -> y(r ...)  whole r;"
                               " keeps sum max min: x -> y");

  // A device reads zeros for the rows that it does not hold. Booleans have no
  // sum, so theirs is an "any".
  auto lookup = [](StringRef rule) {
    return [rule](Operation *op) {
      bool isBool = getElementType(op->getResult(0)).isInteger(1);
      return llvm::formatv("{0} reduce {1} v; masks v; positional;"
                           " keeps {1}: x -> y",
                           rule, isBool ? "max" : "sum")
          .str();
    };
  };
  rules.add("nn.embedding", lookup("x(v d), ids(...) -> y(... d)"));
  rules.add("nn.gather", lookup("x(a... v b...), ids(a... n b...)"
                                " -> y(a... n b...)  length a... = dim;"));
  rules.add("nn.embedding_grad", "dy(... d), ids(...) -> dx(v d)"
                                 "  reduce sum ...; positional;"
                                 " keeps sum: dy -> dx");
  rules.add(
      "nn.gather_grad",
      "dy(a... n b...), ids(a... n b...) -> dx(a... v b...)"
      "  length a... = dim; reduce sum n; positional; keeps sum: dy -> dx");
  rules.add("nn.scatter",
            "x(a... v b...), ids(a... n b...), u(a... n b...) -> y(a... v b...)"
            "  length a... = dim; whole n; positional;"
            " keeps sum max min: x & u -> y");
  rules.add("nn.scatter_reduce", [](Operation *op) {
    ReduceKind kind = cast<ScatterReduceOp>(op).getKind();
    return llvm::formatv("x(a... v b...), ids(a... n b...), u(a... n b...)"
                         " -> y(a... v b...)  length a... = dim; reduce {0} n;"
                         "{1} positional; keeps {0}: x & u -> y",
                         stringifyReduceKind(kind),
                         kind == ReduceKind::Sum ? " once x;" : "")
        .str();
  });
}

} // namespace shardwright::nn
