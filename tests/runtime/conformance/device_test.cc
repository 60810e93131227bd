#include "shardwright/tests/runtime/conformance/conformance.h"
#include "shardwright/tests/runtime/conformance/device_vector.h"

#include <random>

namespace shardwright::runtime {
namespace {

class DeviceConformance : public testing::Test {
protected:
  void SetUp() override {
    auto created = conformanceBackend()({.threadsPerRank = 2});
    ASSERT_TRUE(succeeds(created));
    ranks = std::move(*created);
    device = ranks[0].device.get();
  }

  int64_t draw(int64_t least, int64_t most) {
    return least + static_cast<int64_t>(random() % (most - least + 1));
  }

  /// Small integers, whose products and sums are exact in f32.
  std::vector<double> drawNumbers(int64_t count) {
    std::vector<double> numbers(count);
    for (double &number : numbers)
      number = static_cast<double>(draw(-3, 3));
    return numbers;
  }

  /// Lays a batch of matrices out in any order, with gaps and maybe repeats.
  /// Gives the number of elements that it spans.
  int64_t drawLayout(const MatMulProblem &problem, MatrixStrides &strides,
                     int64_t rows, int64_t columns, bool mayRepeat) {
    std::vector<std::pair<int64_t *, int64_t>> order = {
        {&strides.column, columns},
        {&strides.row, rows},
        {&strides.batch[1], problem.batch[1]},
        {&strides.batch[0], problem.batch[0]}};
    std::swap(order[0], order[draw(0, 1)]);
    std::swap(order[1], order[draw(1, 3)]);
    int64_t span = 1;
    for (auto [stride, size] : order) {
      bool isBatch = stride != &strides.row && stride != &strides.column;
      *stride = isBatch && mayRepeat && draw(0, 3) == 0 ? 0 : span;
      if (*stride != 0)
        span = span * size + (draw(0, 2) == 0 ? draw(1, 9) : 0);
    }
    return span;
  }

  void checkProduct(MatMulProblem p) {
    auto a = drawNumbers(drawLayout(p, p.a, p.m, p.k, true));
    auto b = drawNumbers(drawLayout(p, p.b, p.k, p.n, true));
    auto c = drawNumbers(drawLayout(p, p.c, p.m, p.n, false));
    auto bias = drawNumbers(p.n);
    std::vector<double> expected = c;
    for (int64_t batch = 0; batch < p.batch[0] * p.batch[1]; ++batch) {
      auto at = [&](const MatrixStrides &s, int64_t row, int64_t column) {
        return batch / p.batch[1] * s.batch[0] +
               batch % p.batch[1] * s.batch[1] + row * s.row +
               column * s.column;
      };
      for (int64_t i = 0; i < p.m; ++i) {
        for (int64_t j = 0; j < p.n; ++j) {
          double sum = 0;
          for (int64_t k = 0; k < p.k; ++k)
            sum += a[at(p.a, i, k)] * b[at(p.b, k, j)];
          double &old = c[at(p.c, i, j)];
          expected[at(p.c, i, j)] = p.alpha * sum + (p.hasBias ? bias[j] : 0) +
                                    (p.accumulate ? old : 0);
          old = p.accumulate ? old : NAN;
        }
      }
    }

    DeviceVector onA(*device, encode(p.operandType, a));
    DeviceVector onB(*device, encode(p.operandType, b));
    DeviceVector onBias(*device, encode(p.resultType, bias));
    DeviceVector onC(*device, encode(p.resultType, c));
    auto plan = device->planMatMul(p);
    ASSERT_TRUE(succeeds(plan));
    ASSERT_TRUE(succeeds((*plan)->run(onA.data(), onB.data(),
                                      p.hasBias ? onBias.data() : nullptr,
                                      onC.data())));
    // This also shows that the gaps are left alone.
    ASSERT_EQ(decode(p.resultType, onC.values()),
              decode(p.resultType, encode(p.resultType, expected)));
  }

  void checkRandomProducts(ElementType operandType, ElementType resultType) {
    for (int trial = 0; trial < 60; ++trial) {
      SCOPED_TRACE(trial);
      auto size = [&] { return draw(0, 4) == 0 ? 1 : draw(2, 40); };
      ASSERT_NO_FATAL_FAILURE(
          checkProduct({.operandType = operandType,
                        .resultType = resultType,
                        .batch = {draw(1, 2), draw(1, 3)},
                        .m = size(),
                        .n = size(),
                        .k = size(),
                        .alpha = draw(0, 2) == 0 ? -0.5f : 1,
                        .hasBias = draw(0, 2) == 0,
                        .accumulate = draw(0, 2) == 0}));
    }
  }

  std::vector<Rank> ranks;
  Device *device = nullptr;
  std::mt19937 random{1};
};

TEST_F(DeviceConformance, CopiesAndFillsExactlyTheirBytes) {
  DeviceVector<uint8_t> source(*device, {1, 2, 3, 4, 5});
  DeviceVector<uint8_t> target(*device, {9, 9, 9, 9, 9, 9});
  EXPECT_EQ(reinterpret_cast<uintptr_t>(source.data()) % 256, 0U);
  ASSERT_TRUE(succeeds(device->fill(source.data() + 2, 7, 1)));
  ASSERT_TRUE(succeeds(device->copy(target.data() + 2, source.data() + 1, 3)));
  EXPECT_EQ(target.values(), (std::vector<uint8_t>{9, 9, 2, 7, 4, 9}));
}

TEST_F(DeviceConformance, RefusesMoreMemoryThanItHas) {
  EXPECT_TRUE(failsWith(device->allocate(int64_t{1} << 50), "memory"));
  EXPECT_TRUE(succeeds(device->allocate(1024)));
}

TEST_F(DeviceConformance, RunsKernelsInOrderAndTimesThem) {
  auto kernels = device->loadKernels(conformanceKernels());
  auto start = device->createEvent(true), end = device->createEvent(true);
  ASSERT_TRUE(succeeds(kernels) && succeeds(start) && succeeds(end));
  DeviceVector x(*device, std::vector<float>(kKernelElements, 1));
  std::array<void *, 2> buffers = {x.data(), x.data()};
  ASSERT_TRUE(succeeds((*start)->record(Stream::Compute)));
  for (int64_t scalar : {1, -10})
    ASSERT_TRUE(succeeds((*kernels)->launch(kScaleAdd, buffers, {&scalar, 1})));
  ASSERT_TRUE(succeeds((*end)->record(Stream::Compute)));
  ASSERT_TRUE(succeeds(device->synchronize()));
  EXPECT_EQ(x.values(), std::vector<float>(kKernelElements, -4));
  Result<double> seconds = (*end)->secondsSince(**start);
  ASSERT_TRUE(succeeds(seconds));
  EXPECT_GE(*seconds, 0);
}

TEST_F(DeviceConformance, NamesAMissingKernel) {
  Bundle bundle = conformanceKernels();
  bundle.manifest.kernels[0].symbol = "absent";
  EXPECT_TRUE(failsWith(device->loadKernels(bundle), "absent"));
}

TEST_F(DeviceConformance, MultipliesF32) {
  checkRandomProducts(ElementType::F32, ElementType::F32);
}

TEST_F(DeviceConformance, MultipliesWideMatricesOfEveryHeight) {
  for (int trial = 0; trial < 72; ++trial)
    checkProduct({.m = 13 + trial % 12,
                  .n = draw(256, 290),
                  .k = draw(1, 9),
                  .alpha = trial % 5 == 0 ? -0.5f : 1,
                  .hasBias = draw(0, 1) == 0,
                  .accumulate = draw(0, 1) == 0});
}

TEST_F(DeviceConformance, MultipliesMatricesOfSeveralBlocks) {
  for (int trial = 0; trial < 8; ++trial) {
    bool tall = trial % 2 == 0;
    checkProduct({.m = tall ? draw(1540, 1600) : draw(49, 60),
                  .n = tall ? draw(2, 20) : draw(385, 420),
                  .k = tall ? draw(2, 20) : draw(257, 300),
                  .hasBias = trial % 3 == 0,
                  .accumulate = trial > 3});
  }
}

TEST_F(DeviceConformance, MultipliesFewRowsByLargeMatrices) {
  constexpr std::array kTypes = {ElementType::F32, ElementType::BF16,
                                 ElementType::F16};
  for (int trial = 0; trial < 54; ++trial) {
    SCOPED_TRACE(trial);
    ElementType type = kTypes[trial % 3];
    bool isWide = trial % 7 == 0;
    checkProduct({.operandType = type,
                  .resultType = draw(0, 2) == 0 ? ElementType::F32 : type,
                  .batch = {1, trial % 5 == 0 ? 2 : 1},
                  .m = 1 + trial / 6,
                  .n = isWide ? draw(4097, 4200) : draw(150, 260),
                  .k = isWide ? draw(1, 35) : draw(150, 260),
                  .alpha = draw(0, 2) == 0 ? -0.5f : 1,
                  .hasBias = draw(0, 1) == 0,
                  .accumulate = draw(0, 1) == 0});
  }
}

TEST_F(DeviceConformance, MultipliesTallMatricesOfBF16) {
  for (int64_t rows : {16384, 16389, 17000})
    checkProduct({.operandType = ElementType::BF16,
                  .m = rows,
                  .n = 5,
                  .k = 3,
                  .hasBias = rows % 2 == 0,
                  .accumulate = rows > 16384});
}

TEST_F(DeviceConformance, MultipliesBF16) {
  checkRandomProducts(ElementType::BF16, ElementType::BF16);
  checkRandomProducts(ElementType::BF16, ElementType::F32);
}

TEST_F(DeviceConformance, MultipliesF16) {
  checkRandomProducts(ElementType::F16, ElementType::F16);
  checkRandomProducts(ElementType::F16, ElementType::F32);
}

TEST_F(DeviceConformance, RoundsLongSumsOnce) {
  for (ElementType type :
       {ElementType::F32, ElementType::BF16, ElementType::F16})
    for (int trial = 0; trial < 3; ++trial)
      checkProduct({.operandType = type,
                    .resultType = type,
                    .m = 9,
                    .n = 17,
                    .k = 9000,
                    .alpha = trial == 2 ? 0.5f : 1,
                    .hasBias = true,
                    .accumulate = trial > 0});
}

} // namespace

} // namespace shardwright::runtime
