// The loops are written once, on generic vectors, and are inlined into a
// function for each instruction set.

#include "shardwright/runtime/cpu/streams.h"

#include "shardwright/runtime/tensors/half.h"

#include <algorithm>
#include <cstring>

namespace shardwright::runtime::streams {
namespace {

constexpr int64_t kLanes = kStep / 2;
constexpr int64_t kLineBytes = 64;
/// What a thread has asked memory for, and not yet used.
constexpr int64_t kBytesAhead = 6 << 10;
/// Parts of a panel that are read side by side. Rows share the loads and stores
/// of their sums, and columns hide the latency of each other's.
constexpr int64_t kRowStreams = 4, kColumnStreams = 2;

template <typename T>
using Vector [[gnu::vector_size(kLanes * sizeof(T))]] = T;
using Floats = Vector<float>;

/// `kStep` elements. Those of bf16 are widened where they lie, so `first` has
/// the even ones and `second` the odd ones. Other types keep their order.
struct Step {
  Floats first, second;
};

template <typename T>
[[gnu::always_inline]] inline void load(Step &step, const T *from) {
  if constexpr (std::is_same_v<T, BFloat16>) {
    Vector<uint32_t> pairs;
    std::memcpy(&pairs, from, sizeof pairs);
    step.first = reinterpret_cast<Floats>(pairs << 16);
    step.second = reinterpret_cast<Floats>(pairs & 0xffff0000);
  } else {
    Vector<T> first, second;
    std::memcpy(&first, from, sizeof first);
    std::memcpy(&second, from + kLanes, sizeof second);
    step.first = __builtin_convertvector(first, Floats);
    step.second = __builtin_convertvector(second, Floats);
  }
}

/// Reads only `count` elements, and gives zeros for the rest.
template <typename T>
[[gnu::always_inline]] inline void load(Step &step, const T *from,
                                        int64_t count) {
  T padded[kStep] = {};
  std::memcpy(padded, from, count * sizeof(T));
  load(step, padded);
}

/// The address may lie beyond b, since a prefetch never faults.
template <typename T>
[[gnu::always_inline]] inline void prefetch(const T *step, int64_t ahead) {
  uintptr_t address = reinterpret_cast<uintptr_t>(step) + ahead * sizeof(T);
#pragma unroll
  for (size_t byte = 0; byte < kStep * sizeof(T); byte += kLineBytes)
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    __builtin_prefetch(reinterpret_cast<const void *>(address + byte));
}

[[gnu::always_inline]] inline float addLanes(const Floats &x) {
  auto eight = __builtin_shufflevector(x, x, 0, 1, 2, 3, 4, 5, 6, 7) +
               __builtin_shufflevector(x, x, 8, 9, 10, 11, 12, 13, 14, 15);
  auto four = __builtin_shufflevector(eight, eight, 0, 1, 2, 3) +
              __builtin_shufflevector(eight, eight, 4, 5, 6, 7);
  return (four[0] + four[2]) + (four[1] + four[3]);
}

/// The dot products of `Rows` rows with `Columns` columns that lie `apart`.
template <typename T, int64_t Rows, int64_t Columns>
[[gnu::always_inline]] inline void computeDots(const Panel &panel, int64_t row,
                                               int64_t column, int64_t apart) {
  const float *a = panel.a + row * panel.pitchOfA;
  const T *b = reinterpret_cast<const T *>(panel.b) + column * panel.pitchOfB;
  int64_t ahead = kBytesAhead / Columns / sizeof(T);
  Floats sums[Rows][Columns] = {};
  auto add = [&](int64_t k, auto... count) __attribute__((always_inline)) {
#pragma unroll
    for (int64_t j = 0; j < Columns; ++j) {
      Step terms, factors;
      load(terms, b + j * apart * panel.pitchOfB + k, count...);
      prefetch(b + j * apart * panel.pitchOfB + k, ahead);
#pragma unroll
      for (int64_t i = 0; i < Rows; ++i) {
        load(factors, a + i * panel.pitchOfA + k);
        sums[i][j] += factors.first * terms.first;
        sums[i][j] += factors.second * terms.second;
      }
    }
  };
  int64_t k = 0;
  for (; k + kStep <= panel.depth; k += kStep)
    add(k);
  if (k < panel.depth)
    add(k, panel.depth - k);
#pragma unroll
  for (int64_t i = 0; i < Rows; ++i)
#pragma unroll
    for (int64_t j = 0; j < Columns; ++j)
      panel.sums[(row + i) * panel.pitchOfSums + column + j * apart] =
          addLanes(sums[i][j]);
}

/// Calls `action` for blocks of `Most` rows, and then for smaller ones.
template <int64_t Most>
[[gnu::always_inline]] inline void forRowBlocks(int64_t row, int64_t rows,
                                                const auto &action) {
  for (; row + Most <= rows; row += Most)
    action(std::integral_constant<int64_t, Most>(), row);
  if constexpr (Most > 1)
    forRowBlocks<Most / 2>(row, rows, action);
}

template <typename T, int64_t Rows, int64_t Streams>
[[gnu::always_inline]] inline void runDots(const Panel &panel) {
  int64_t apart = panel.columns / Streams;
  for (int64_t column = 0; column < apart; ++column)
    forRowBlocks<Rows>(
        0, panel.rows,
        [&](auto rows, int64_t row) __attribute__((always_inline)) {
          computeDots<T, rows, Streams>(panel, row, column, apart);
        });
  for (int64_t column = apart * Streams; column < panel.columns; ++column)
    for (int64_t row = 0; row < panel.rows; ++row)
      computeDots<T, 1, 1>(panel, row, column, 0);
}

/// Adds `Depth` rows of b, which lie `apart`, to `Rows` rows of the sums.
template <typename T, int64_t Rows, int64_t Depth>
[[gnu::always_inline]] inline void addRows(const Panel &panel, int64_t row,
                                           int64_t k, int64_t apart) {
  const T *b = reinterpret_cast<const T *>(panel.b) + k * panel.pitchOfB;
  int64_t pitchOfB = panel.pitchOfB, pitch = panel.pitchOfSums,
          columns = panel.columns;
  float *sums = panel.sums + row * pitch;
  float factors[Rows][Depth];
#pragma unroll
  for (int64_t i = 0; i < Rows; ++i)
#pragma unroll
    for (int64_t j = 0; j < Depth; ++j)
      factors[i][j] = panel.a[(row + i) * panel.pitchOfA + k + j * apart];
  // A stream goes along a row of the panel, and then along the next.
  int64_t ahead = kBytesAhead / Depth / sizeof(T);
  int64_t rowsAhead = ahead / columns, columnsAhead = ahead % columns;
  auto add = [&](int64_t column, auto... count) __attribute__((always_inline)) {
    int64_t distance =
        rowsAhead * pitchOfB + columnsAhead +
        (column + columnsAhead < columns ? 0 : pitchOfB - columns);
    Step totals[Rows], terms;
#pragma unroll
    for (int64_t i = 0; i < Rows; ++i)
      load(totals[i], sums + i * pitch + column);
#pragma unroll
    for (int64_t j = 0; j < Depth; ++j) {
      load(terms, b + j * apart * pitchOfB + column, count...);
      prefetch(b + j * apart * pitchOfB + column, distance);
#pragma unroll
      for (int64_t i = 0; i < Rows; ++i) {
        totals[i].first += factors[i][j] * terms.first;
        totals[i].second += factors[i][j] * terms.second;
      }
    }
#pragma unroll
    for (int64_t i = 0; i < Rows; ++i)
      std::memcpy(sums + i * pitch + column, &totals[i], sizeof(Step));
  };
  int64_t column = 0;
  for (; column + kStep <= columns; column += kStep)
    add(column);
  if (column < columns)
    add(column, columns - column);
}

/// Restores the order of elements that were widened from bf16.
[[gnu::always_inline]] inline void interleave(float *row, int64_t length) {
  for (float *step = row; step < row + length; step += kStep) {
    float halves[kStep];
    std::memcpy(halves, step, sizeof halves);
#pragma unroll
    for (int64_t i = 0; i < kStep; ++i)
      step[i] = halves[i % 2 * kLanes + i / 2];
  }
}

template <typename T, int64_t Rows, int64_t Streams>
[[gnu::always_inline]] inline void runRows(const Panel &panel) {
  std::fill_n(panel.sums, panel.rows * panel.pitchOfSums, 0);
  int64_t apart = panel.depth / Streams;
  for (int64_t k = 0; k < apart; ++k)
    forRowBlocks<Rows>(0, panel.rows,
                       [&](auto rows, int64_t row)
                           __attribute__((always_inline)) {
                             addRows<T, rows, Streams>(panel, row, k, apart);
                           });
  for (int64_t k = apart * Streams; k < panel.depth; ++k)
    for (int64_t row = 0; row < panel.rows; ++row)
      addRows<T, 1, 1>(panel, row, k, 0);
  if constexpr (std::is_same_v<T, BFloat16>)
    interleave(panel.sums, panel.rows * panel.pitchOfSums);
}

/// The registers hold the sums of `Rows` rows.
template <int64_t Rows>
[[gnu::always_inline]] inline void run(const Panel &panel, bool rowMajor) {
  auto runAs = [&]<typename T>(T) __attribute__((always_inline)) {
    if (rowMajor)
      runRows<T, Rows, kRowStreams>(panel);
    else
      runDots<T, Rows, kColumnStreams>(panel);
  };
  if (panel.type == ElementType::F32)
    runAs(float{});
  else if (panel.type == ElementType::BF16)
    runAs(BFloat16());
  else
    runAs(_Float16{});
}

[[gnu::target("avx512f"), clang::min_vector_width(512)]] void
runAvx512(const Panel &panel, bool rowMajor) {
  run<4>(panel, rowMajor);
}

[[gnu::target("avx2,fma,f16c")]] void runAvx2(const Panel &panel,
                                              bool rowMajor) {
  run<2>(panel, rowMajor);
}

void multiply(const Panel &panel, bool rowMajor) {
  (__builtin_cpu_supports("avx512f") ? runAvx512 : runAvx2)(panel, rowMajor);
}

} // namespace

bool isSupported() {
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
         __builtin_cpu_supports("f16c");
}

void multiplyRowMajor(const Panel &panel) { multiply(panel, true); }

void multiplyColumnMajor(const Panel &panel) { multiply(panel, false); }

void arrangeForDots(ElementType type, float *row, int64_t length) {
  if (type != ElementType::BF16)
    return;
  for (float *step = row; step < row + length; step += kStep) {
    float pairs[kStep];
    std::memcpy(pairs, step, sizeof pairs);
#pragma unroll
    for (int64_t i = 0; i < kStep; ++i)
      step[i % 2 * kLanes + i / 2] = pairs[i];
  }
}

} // namespace shardwright::runtime::streams
