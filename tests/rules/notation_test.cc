#include "shardwright/dialects/nn/dialect.h"
#include "shardwright/rules/nn/rules.h"
#include "shardwright/rules/notation.h"
#include "shardwright/rules/reshape_rule.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"

#include <gtest/gtest.h>

using namespace mlir;

namespace shardwright::spmd {
namespace {

using Shapes = std::vector<std::vector<int64_t>>;

class NotationTest : public testing::Test {
protected:
  NotationTest() { context.allowUnregisteredDialects(); }

  /// An op of no known kind, with the attribute `dim`.
  Operation *createOp(const Shapes &operands, const Shapes &results,
                      int64_t dim = 1) {
    OpBuilder builder(&context);
    builder.setInsertionPointToEnd(&block);
    OperationState state(builder.getUnknownLoc(), "test.op");
    for (const auto &shape : operands)
      state.addOperands(block.addArgument(
          RankedTensorType::get(shape, builder.getF32Type()), state.location));
    for (const auto &shape : results)
      state.addTypes(RankedTensorType::get(shape, builder.getF32Type()));
    state.addAttribute("dim", builder.getI64IntegerAttr(dim));
    return builder.create(state);
  }

  /// Each tensor's factors as letters, in capitals where whole; or the error.
  static std::string fit(StringRef text, Operation *op) {
    llvm::Expected<RulePattern> pattern = parseRule(text);
    if (!pattern)
      return llvm::toString(pattern.takeError());
    llvm::Expected<OpRule> rule = applyRule(*pattern, op);
    if (!rule)
      return llvm::toString(rule.takeError());
    std::string letters;
    for (const TensorFactors &tensor : rule->tensors) {
      letters += "[";
      for (const DimFactors &dim : tensor.dims) {
        for (unsigned factor : dim)
          letters += static_cast<char>(
              (rule->factors[factor].kind == FactorKind::Whole ? 'A' : 'a') +
              factor);
        letters += dim.empty() ? "_ " : " ";
      }
      letters = StringRef(letters).rtrim().str() + "]";
    }
    return letters;
  }

  std::string fit(StringRef text, const Shapes &operands, const Shapes &results,
                  int64_t dim = 1) {
    return fit(text, createOp(operands, results, dim));
  }

  std::string reshape(const std::vector<int64_t> &from,
                      const std::vector<int64_t> &to) {
    Operation *op = createOp({from}, {to});
    return fit(writeReshapeRule(op), op);
  }

  MLIRContext context;
  Block block;
};

TEST_F(NotationTest, GroupsBroadcastAsInNumPy) {
  EXPECT_EQ(fit("a(... m k), b(... k n) -> c(... m n) reduce sum k",
                {{5, 1, 2, 3}, {7, 3, 4}}, {{5, 7, 2, 4}}),
            "[a _ c d][b d e][a b c e]");
}

TEST_F(NotationTest, AnAttributeGivesAGroupItsLength) {
  EXPECT_EQ(fit("x(a... _ b...)* -> y(a... _ b...) length a... = dim",
                {{2, 3, 4}, {2, 1, 4}}, {{2, 4, 4}}),
            "[a _ b][a _ b][a _ b]");
}

TEST_F(NotationTest, ANegativeLengthCountsFromTheEnd) {
  auto with = [&](const std::string &text, const Shapes &operands,
                  const Shapes &results, int64_t dim) {
    return fit(text + "; length a... = dim", operands, results, dim);
  };
  const char *argmax = "x(a... k b...) -> y(a... b...) whole k";
  EXPECT_EQ(with(argmax, {{2, 3, 4}}, {{2, 3}}, -1), "[a b C][a b]");
  EXPECT_EQ(with(argmax, {{2, 3, 4}}, {{3, 4}}, -3), "[A b c][b c]");
  // A stack counts in its result, and a gather in its operand.
  EXPECT_EQ(with("x(a... b...)* -> y(a... _ b...)", {{2, 3}}, {{2, 3, 1}}, -1),
            "[a b][a b _]");
  EXPECT_EQ(with("x(a... _ b...), i(n...) -> y(a... n... b...)",
                 {{2, 3}, {4, 5}}, {{2, 4, 5}}, -1),
            "[a _][b c][a b c]");
  EXPECT_EQ(with("x(a... h...) -> y(a... h...) whole h...", {{2, 3, 4}},
                 {{2, 3, 4}}, -2),
            "[a B C][a B C]");
  EXPECT_EQ(with("x(n a... _ b...) -> y(n a... _ b...)", {{2, 3, 4}},
                 {{2, 3, 4}}, -1),
            "[a b _][a b _]");
  EXPECT_EQ(
      with("x(a... _ b...)* -> y(a... _ b...)", {{3}, {2, 3}}, {{2, 3}}, -1),
      "[_][a _][a _]");
}

TEST_F(NotationTest, ALengthOutOfRangeIsRefused) {
  for (int64_t dim : {INT64_MIN, int64_t{-3}, int64_t{2}, INT64_MAX})
    EXPECT_EQ(fit("x(a... _ b...) -> y(a... b...) length a... = dim", {{2, 3}},
                  {{2}}, dim),
              "the attribute 'dim' is " + std::to_string(dim) +
                  ", which is out of range for 'x' of rank 2");
  EXPECT_EQ(
      fit("x(a... b...) -> y(a... b...) length b... = dim", {{2}}, {{2}}, -1),
      "the attribute 'dim' is -1, but no dimensions follow 'b...' to count "
      "from the end");
}

TEST_F(NotationTest, ANumberIsASize) {
  EXPECT_EQ(fit("x(r c) -> y(r 1) reduce sum c", {{4, 5}}, {{4, 1}}),
            "[a b][a C]");
  EXPECT_EQ(fit("x(r 1 1) -> y(r)", {{4, 1, 1}}, {{4}}), "[a B C][a]");
  EXPECT_EQ(fit("x((p 2)) -> y((p 2))", {{6}}, {{6}}), "[aB][aB]");
  EXPECT_EQ(fit("x(r 3 3) -> y(r 3)", {{4, 3, 3}}, {{4, 3}}), "[a B C][a B]");
  EXPECT_EQ(fit("x(r 1) -> y(r 1)", {{4, 5}}, {{4, 5}}),
            "'x' has a dimension of 5 where its factors give 1; a number in a "
            "rule is a size, not a name");
  EXPECT_TRUE(fit("x((p 2)) -> y((p 2))", {{7}}, {{7}})
                  .starts_with("'x' has a dimension of 7"));
  EXPECT_EQ(fit("x(99999999999999999999) -> y()", {}, {}),
            "column 3: 99999999999999999999 is too large for a size");
  EXPECT_TRUE(fit("x(3 3) -> y() reduce sum 3", {}, {})
                  .starts_with("column 26: a tensor has 3 twice"));
}

TEST_F(NotationTest, ANumberCanStillBeSplitOrBeALabel) {
  EXPECT_EQ(fit("x(r 4) -> y(r 4)", {{2, 4}}, {{2, 4}}), "[a b][a b]");
  EXPECT_EQ(fit("x(r 4) -> y(r) reduce sum 4", {{2, 4}}, {{2}}), "[a b][a]");
  EXPECT_EQ(fit("x((p 2)) -> y((p 2)) size 2 = 2", {{6}}, {{6}}), "[ab][ab]");
  EXPECT_EQ(fit("x(0 1) -> y(1 0)", {{4, 5}}, {{5, 4}}), "[a b][b a]");
  EXPECT_EQ(fit("x(1 2) -> y(2 1)", {{4, 5}}, {{5, 4}}), "[a b][b a]");
}

TEST_F(NotationTest, AnOptionalOperandMayBeAbsent) {
  EXPECT_EQ(fit("x(r h), w(h)? -> y(r h)", {{2, 3}}, {{2, 3}}), "[a b][a b]");
}

TEST_F(NotationTest, AFactorOfSizeOneLeavesTheDimensionItShares) {
  const char *rule = "q((g r)), k(g) -> y((g r))";
  EXPECT_EQ(fit(rule, {{8}, {2}}, {{8}}), "[ab][a][ab]");
  EXPECT_EQ(fit(rule, {{8}, {8}}, {{8}}), "[a][a][a]");
  EXPECT_EQ(fit(rule, {{8}, {1}}, {{8}}), "[b][A][b]");
}

TEST_F(NotationTest, AReshapeIsCutIntoCommonFactors) {
  EXPECT_EQ(reshape({8, 6}, {2, 24}), "[ab c][a bc]");
  EXPECT_EQ(reshape({3, 1, 4}, {12, 1}), "[a _ b][ab _]");
  EXPECT_EQ(reshape({6, 4, 5}, {4, 6, 5}), "[aB C d][aE F d]");
  EXPECT_EQ(reshape({1, 4}, {1, 2, 2}), "[a bc][a b c]");
  EXPECT_EQ(reshape({0, 4}, {2, 0}), "[_ _][_ _]");
}

TEST_F(NotationTest, AMalformedRuleNamesItsColumn) {
  auto error = [&](StringRef text) { return fit(text, {}, {}); };
  EXPECT_EQ(error("x(a) y(a)"), "column 6: expected '->'");
  EXPECT_EQ(error("x(a a) -> y(a)"), "column 5: 'x' has 'a' twice");
  EXPECT_EQ(error("x(a) -> y(a) whole b"),
            "column 20: no tensor has the factor 'b'");
  EXPECT_EQ(error("x(a) -> y(a) keeps sum: y -> y"),
            "column 25: expected an operand");
  EXPECT_TRUE(error("x(a) -> y(a) split a")
                  .starts_with("column 14: 'split' begins no clause"));
  EXPECT_EQ(
      error("x(a k) -> y(a)"),
      "column 11: 'y' lacks 'k', so declare it 'reduce', 'whole' or 'expand'");
  EXPECT_EQ(
      error("x(a k) -> y() reduce sum a; reduce max k"),
      "column 36: different reductions do not commute; 'expand' one of them");
}

TEST_F(NotationTest, ARuleThatDoesNotFitSaysWhy) {
  EXPECT_EQ(fit("x(a) -> y(a)", {{2}, {2}}, {{2}}),
            "it does not allow 2 operands");
  EXPECT_EQ(fit("x(a) -> y(a)", {{2, 2}}, {{2}}), "'x' has rank 2, not 1");
  EXPECT_EQ(fit("x(a) -> y(a)", {{2}}, {{3}}),
            "'y' has a dimension of 3 where its factors give 2");
  EXPECT_EQ(fit("x(a... b...) -> y(a... b...)", {{2}}, {{2}}),
            "the groups' lengths are ambiguous; give one a 'length'");
  EXPECT_EQ(fit("x((a b)) -> y((a b))", {{6}}, {{6}}),
            "the factors' sizes are ambiguous; give one a 'size'");
}

TEST_F(NotationTest, AWindowHasItsStrideItsTapsAndItsStart) {
  Operation *op = createOp({{2, 20}, {3}}, {{2, 9}}, /*dim=*/4);
  OpRule rule = llvm::cantFail(
      applyRule(llvm::cantFail(
                    parseRule("x(b [2 * s + dim * k - j - dim]), w(k) -> y(b s)"
                              "  size j = dim; fill x = -inf")),
                op));
  const Window *window = rule.tensors[0].findWindow(1);
  ASSERT_NE(window, nullptr);
  EXPECT_EQ(std::tuple(window->start, window->stride, window->span),
            std::tuple(-7, 2, 12));
  EXPECT_EQ(cast<FloatAttr>(window->fill).getValueAsDouble(), -INFINITY);
  EXPECT_EQ(fit("x([s + k]), w(k) -> y(s)", {{7}, {3}}, {{5}}), "[b][A][b]");
  EXPECT_EQ(fit("x([s]) -> y(s)", {{0}}, {{5}}), "[_][A]");
}

TEST_F(NotationTest, ABadRouteSaysWhy) {
  auto error = [&](StringRef clauses) {
    return fit(("x(t), w(e f) -> y(t f) " + clauses).str(), {}, {});
  };
  EXPECT_EQ(error("route t = e f"),
            "column 36: a route leads to one other factor, which is no group, "
            "and is not 'reduce', 'whole' or 'expand'");
  EXPECT_EQ(error("route t = e; route t = f"),
            "column 37: a rule has at most one route");
  EXPECT_TRUE(error("route f = e").ends_with("but one has 'f' too"));
}

TEST_F(NotationTest, ABadWindowSaysWhy) {
  auto error = [&](StringRef text) { return fit(text, {{6}}, {{4}}); };
  EXPECT_EQ(error("x([s + ]) -> y(s)"),
            "column 8: expected a factor, an attribute or a number");
  EXPECT_EQ(error("x([1 + s]) -> y(s)"),
            "column 3: a window begins with a factor that another tensor has");
  EXPECT_EQ(error("x([s * s]) -> y(s)"),
            "column 3: a window cannot multiply two factors");
  EXPECT_EQ(error("x([s]) -> y(s) wraps y"),
            "column 22: expected a tensor that has a window");
  EXPECT_EQ(error("x([s]) -> y(s) scan sum s"),
            "column 3: 's' cannot have both a window and a scan");
  EXPECT_EQ(error("x([s + pad]) -> y(s)"),
            "'pad' is neither a factor nor an integer attribute");
  EXPECT_EQ(error("x([-s]) -> y(s)"),
            "the window of 's' has the stride -1, which is not positive");
  EXPECT_EQ(error("x([s + k]) -> y(s) size k = 3; copies"),
            "'copies' needs 'x' to be like the result, with windows of one "
            "element");
}

TEST_F(NotationTest, EveryNnOpHasARule) {
  DialectRegistry registry;
  nn::registerShardingRules(registry);
  context.appendDialectRegistry(registry);
  context.loadDialect<nn::NNDialect>();
  RuleTable &rules = RuleTable::get(context.getOrLoadDialect<SpmdDialect>());
  auto ops = llvm::filter_to_vector(context.getRegisteredOperations(),
                                    [](RegisteredOperationName op) {
                                      return op.getDialectNamespace() == "nn";
                                    });
  ASSERT_FALSE(ops.empty());
  // These have no tensors to split, or are there only before or after sharding.
  llvm::erase_if(ops, [](RegisteredOperationName op) {
    return llvm::is_contained({"nn.yield", "nn.begin_recompute",
                               "nn.end_recompute", "nn.kernel_call",
                               "nn.with_gradient"},
                              op.getStringRef());
  });
  for (RegisteredOperationName op : ops)
    EXPECT_NE(rules.find(op.getStringRef()), nullptr)
        << op.getStringRef().str();
}

} // namespace
} // namespace shardwright::spmd
