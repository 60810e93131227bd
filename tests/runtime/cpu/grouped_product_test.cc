#include "shardwright/runtime/cpu/grouped_product.h"
#include "shardwright/tests/runtime/conformance/device_vector.h"
#include "shardwright/tests/runtime/testing.h"

#include <algorithm>
#include <cmath>
#include <random>

namespace shardwright::runtime {
namespace {

class CpuGroupedProduct : public testing::Test {
protected:
  int64_t draw(int64_t least, int64_t most) {
    return least + static_cast<int64_t>(random() % (most - least + 1));
  }

  /// Small integers, whose products and sums are exact in f32.
  std::vector<double> drawNumbers(int64_t count) {
    std::vector<double> numbers(count);
    std::ranges::generate(numbers, [&] { return draw(-3, 3); });
    return numbers;
  }

  /// With gaps between the rows, and the weights either way round.
  void drawStrides(GroupedProduct &p) {
    p.leftStride = p.k + draw(0, 2);
    p.rightStride = p.n + draw(0, 2);
    bool isTurned = !p.isOuter && draw(0, 1);
    int64_t line = (isTurned ? p.k : p.n) + draw(0, 2);
    p.weightStrides = {line * (isTurned ? p.n : p.k), isTurned ? 1 : line,
                       isTurned ? line : 1};
  }

  /// Rows after the last run are NaN in the operands, and stay as they are in
  /// the result, like its gaps.
  void check(GroupedProduct p, std::vector<int32_t> sizes) {
    p.groups = std::ssize(sizes);
    drawStrides(p);
    ASSERT_TRUE(succeeds(countBufferBytes(p)));
    auto [ofGroup, ofK, ofN] = p.weightStrides;
    auto left = drawNumbers(p.rows * p.leftStride);
    auto right = drawNumbers(p.rows * p.rightStride);
    auto weights = drawNumbers(p.groups * ofGroup);
    std::vector<double> &result = p.isOuter ? weights : right,
                        expected = result;
    for (int64_t i = 0; p.isOuter && !p.accumulate && i < p.groups * p.k; ++i)
      std::fill_n(expected.begin() + i * ofK, p.n, 0);

    int64_t row = 0;
    for (int64_t group = 0; group < p.groups; ++group)
      for (int64_t i = 0; i < sizes[group] && row < p.rows; ++i, ++row)
        for (int64_t n = 0; n < p.n; ++n) {
          int64_t inRight = row * p.rightStride + n;
          if (!p.isOuter && !p.accumulate)
            expected[inRight] = 0;
          for (int64_t k = 0; k < p.k; ++k) {
            int64_t inWeights = group * ofGroup + k * ofK + n * ofN;
            expected[p.isOuter ? inWeights : inRight] +=
                left[row * p.leftStride + k] *
                (p.isOuter ? right[inRight] : weights[inWeights]);
          }
        }
    std::fill(left.begin() + row * p.leftStride, left.end(), NAN);
    if (p.isOuter)
      std::fill(right.begin() + row * p.rightStride, right.end(), NAN);

    auto first = encode(p.operandType, left);
    auto second = encode(p.operandType, p.isOuter ? right : weights);
    auto written = encode(p.resultType, result);
    std::array<void *, 4> buffers = {first.data(), second.data(), sizes.data(),
                                     written.data()};
    HostScratch scratch;
    ASSERT_TRUE(
        succeeds(GroupedProductPlan(p, draw(1, 3)).run(buffers, scratch)));
    ASSERT_EQ(decode(p.resultType, written),
              decode(p.resultType, encode(p.resultType, expected)));
  }

  std::mt19937 random{1};
};

constexpr std::array kTypes = {std::pair(ElementType::F32, ElementType::F32),
                               std::pair(ElementType::BF16, ElementType::BF16),
                               std::pair(ElementType::BF16, ElementType::F32),
                               std::pair(ElementType::F16, ElementType::F16)};

TEST_F(CpuGroupedProduct, MultipliesRunsOfAnySize) {
  for (int trial = 0; trial < 120; ++trial) {
    SCOPED_TRACE(trial);
    auto size = [&] { return draw(0, 4) == 0 ? 1 : draw(2, 70); };
    std::vector<int32_t> sizes(draw(1, 5));
    for (int32_t &each : sizes)
      each = draw(0, 9) == 0 ? INT32_MAX : static_cast<int32_t>(draw(-6, 24));
    auto [in, out] = kTypes[trial % kTypes.size()];
    ASSERT_NO_FATAL_FAILURE(check({.isOuter = draw(0, 1) == 0,
                                   .operandType = in,
                                   .resultType = out,
                                   .accumulate = draw(0, 2) == 0,
                                   .rows = size(),
                                   .k = size(),
                                   .n = size()},
                                  sizes));
  }
}

TEST_F(CpuGroupedProduct, CutsLargeResultsIntoPieces) {
  for (auto [in, out] : std::span(kTypes).first(3)) {
    GroupedProduct p{.operandType = in, .resultType = out, .n = 401};
    p.rows = 900, p.k = 9;
    ASSERT_NO_FATAL_FAILURE(check(p, {3, 0, 801}));
    p.isOuter = true, p.rows = 20, p.k = 790;
    ASSERT_NO_FATAL_FAILURE(check(p, {3, 0, 11}));
  }
}

} // namespace
} // namespace shardwright::runtime
