// Programs that are partitioned already, some of them wrongly.

#include "shardwright/check/interpreter/interpreter.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Parser/Parser.h"
#include "shardwright/dialects/nn/dialect.h"
#include "shardwright/dialects/spmd/attrs.h"

#include <gtest/gtest.h>

using namespace mlir;

namespace shardwright::interpreter {
namespace {

/// A vector of `size` floats that is split over `axes`, `local` on each rank.
struct Vector {
  int size;
  std::string axes;
  int local;

  std::string type() const { return llvm::formatv("tensor<{0}xf32>", local); }
  std::string declaration() const {
    return llvm::formatv("{0} {{spmd.global_shape = array<i64: {1}>, "
                         "spmd.sharding = #spmd.sharding<@mesh, [{{{2}}]>}",
                         type(), size, axes);
  }
};

/// Runs `body`, which makes `%y` of `%x` = [1, 2, ...], on x=2, y=4. Returns
/// the whole result or the error.
std::string run(const Vector &x, StringRef body, const Vector &y,
                Arithmetic arithmetic = Arithmetic::Rounded) {
  MLIRContext context(MLIRContext::Threading::DISABLED);
  context.loadDialect<func::FuncDialect, scf::SCFDialect, nn::NNDialect,
                      spmd::SpmdDialect>();
  std::string text;
  ScopedDiagnosticHandler handler(
      &context, [&](Diagnostic &error) { text += error.str(); });
  std::string source =
      llvm::formatv(R"(
      spmd.mesh @mesh = <["x"=2, "y"=4]>
      !x = {0}
      !y = {1}
      func.func @main(%x: {2}) -> ({3}) attributes {{spmd.partitioned} {{
        {4}
        return %y : !y
      })",
                    x.type(), y.type(), x.declaration(), y.declaration(), body);
  OwningOpRef<ModuleOp> module = parseSourceString<ModuleOp>(source, &context);
  if (!module)
    return text;
  Tensor input = Tensor::generate(
      RankedTensorType::get(x.size, Float32Type::get(&context)),
      [](const Index &i) { return Scalar::ofFloat(1.0 + double(i[0])); });
  FailureOr<Execution> execution =
      interpret(module->lookupSymbol<func::FuncOp>("main"), input, arithmetic);
  if (succeeded(execution))
    llvm::raw_string_ostream(text) << execution->results[0];
  return text;
}

const std::string kX = R"("x")";
const std::string kY = R"("y")";
const std::string kXY = R"("x", "y")";
const std::string kCopy = "%y = nn.detach %x : (!x) -> !y";

TEST(Interpreter, FillsPaddingWithNaN) {
  EXPECT_EQ(run({5, kY, 2}, kCopy, {8, kY, 2}),
            "[1, 2, 3, 4, 5, nan, nan, nan]");
}

TEST(Interpreter, SplitsAxisByAxis) {
  EXPECT_EQ(run({5, kXY, 1}, kCopy, {8, kXY, 1}),
            "[1, 2, 3, nan, 4, 5, nan, nan]");
}

TEST(Interpreter, NumbersSubAxesMajorFirst) {
  EXPECT_EQ(run({4, R"("y":(2)2, "y":(1)2)", 1}, kCopy, {4, kY, 1}),
            "[1, 3, 2, 4]");
}

TEST(Interpreter, RunsCollectivesWithinGroups) {
  EXPECT_EQ(run({8, kXY, 1},
                R"(%y = spmd.all_reduce sum{"y"} %x on @mesh : !x)",
                {2, kX, 1}),
            "[10, 26]");
  EXPECT_EQ(run({8, kXY, 1},
                R"(%y = spmd.all_gather {"x"} %x dim 0 on @mesh : !x -> !y)",
                {8, kY, 2}),
            "[1, 5, 2, 6, 3, 7, 4, 8]");
  EXPECT_EQ(
      run({4, kX, 2},
          R"(%y = spmd.reduce_scatter max{"x"} %x dim 0 on @mesh : !x -> !y)",
          {2, kX, 1}),
      "[3, 4]");
  EXPECT_EQ(
      run({4, kX, 2},
          R"(%y = spmd.all_to_all {"x"} %x split 0 concat 0 on @mesh : !x -> !y)",
          {4, kX, 2}),
      "[1, 3, 2, 4]");
  EXPECT_EQ(
      run({8, kXY, 1},
          R"(%y = spmd.permute {"x", "y"} to {"y", "x"} %x on @mesh : !x)",
          {8, R"("y", "x")", 1}),
      "[1, 2, 3, 4, 5, 6, 7, 8]");
}

TEST(Interpreter, RoundsUnlessAskedNotTo) {
  StringRef body = R"(
      %big = nn.constant dense<1.0e9> : !x
      %sum = nn.add %x, %big : (!x, !x) -> !x
      %y = nn.sub %sum, %big : (!x, !x) -> !y)";
  EXPECT_EQ(run({1, "", 1}, body, {1, "", 1}), "[0]");
  EXPECT_EQ(run({1, "", 1}, body, {1, "", 1}, Arithmetic::Wide), "[1]");
}

TEST(Interpreter, RefusesReplicasThatDiffer) {
  EXPECT_EQ(run({2, kX, 1}, kCopy, {1, "", 1}),
            "result 0 differs between rank 0 and a replica of it");
}

TEST(Interpreter, RefusesABranchOnWhichRanksDisagree) {
  EXPECT_EQ(run({1, "", 1}, R"(
      %i = spmd.axis_index "x" on @mesh
      %zero = arith.constant 0 : index
      %first = arith.cmpi eq, %i, %zero : index
      %y = scf.if %first -> !y { scf.yield %x : !x } else { scf.yield %x : !x })",
                {1, "", 1}),
            "'scf.if' op takes different paths on ranks 0 and 4");
}

/// Each of two ranks along x has four rows, and room for six.
std::string exchangeRuns(StringRef sent, StringRef received) {
  std::string body = llvm::formatv(R"(
      %sent = nn.constant dense<{0}> : tensor<2x2xi32>
      %received = nn.constant dense<{1}> : tensor<2x2xi32>
      %y = spmd.ragged_all_to_all {{"x"} %x sent %sent received %received
          balanced 4 on @mesh : !x, tensor<2x2xi32>, tensor<2x2xi32> -> !y)",
                                   sent, received);
  return run({8, kX, 4}, body, {12, kX, 6});
}

TEST(Interpreter, OrdersArrivingRowsByRunAndSpoilsTheRest) {
  EXPECT_EQ(exchangeRuns("1", "1"),
            "[1, 5, 2, 6, nan, nan, 3, 7, 4, 8, nan, nan]");
}

TEST(Interpreter, RefusesRunsThatDisagreeOrOverflow) {
  EXPECT_EQ(exchangeRuns("1", "0"),
            "'spmd.ragged_all_to_all' op sends 1 rows from rank 0 to rank 0, "
            "which expects 0");
  EXPECT_EQ(exchangeRuns("2", "1"),
            "'spmd.ragged_all_to_all' op has 8 rows on rank 0, but room for 4");
}

TEST(Interpreter, SpoilsTheRowsThatDoNotCount) {
  EXPECT_EQ(run({3, "", 3}, R"(
      %count = nn.constant dense<2> : tensor<i32>
      %y = nn.leading_rows %x, %count : (!x, tensor<i32>) -> !y)",
                {3, "", 3}),
            "[1, 2, nan]");
}

TEST(Interpreter, RefusesToReachOutOfBounds) {
  EXPECT_EQ(run({3, "", 3}, R"(
      %i = spmd.axis_index "y" on @mesh
      %y = nn.dynamic_slice %x, %i dim 0 : (!x, index) -> !y)",
                {3, kY, 1}),
            "'nn.dynamic_slice' op reaches from 3 to 4 in a dimension of 3");
}

} // namespace
} // namespace shardwright::interpreter
