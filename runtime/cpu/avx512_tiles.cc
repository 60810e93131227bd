#include "shardwright/runtime/cpu/tiles.h"

#include <algorithm>
#include <array>
#include <immintrin.h>
#include <utility>

#pragma clang attribute push(__attribute__((target("avx512f"))),               \
                             apply_to = function)

// NOLINTBEGIN(portability-simd-intrinsics)
namespace shardwright::runtime::tiles {
namespace {

/// Computes `Panels` tiles side by side, from the column `first` on.
template <int64_t Rows, int64_t Panels, bool RowMajor>
void multiplyTiles(const Strip &strip, int64_t first, Prefetcher &nextA,
                   Prefetcher &nextB) {
  constexpr int64_t kStepsAhead = 4;
  __m512 sums[Rows][Panels] = {};
  const float *a = strip.a, *b = strip.b + first * strip.depth;
  int64_t panelOfB = strip.depth * kTileColumns;
  // A tile's prefetches would stall it if they came all at once.
  for (int64_t part = 0; part < kAvx512Advances; ++part) {
    nextA.advance();
    nextB.advance();
    for (int64_t row = part; row < Rows; row += kAvx512Advances) {
      const float *c = strip.c + row * strip.rowStride + first;
#pragma unroll
      for (int64_t panel = 0; panel < Panels; ++panel)
        __builtin_prefetch(c + panel * kLine, 0, 2);
    }
#pragma unroll 4
    for (int64_t k = (strip.depth + part) / kAvx512Advances; k > 0; --k) {
      __m512 terms[Panels];
#pragma unroll
      for (int64_t panel = 0; panel < Panels; ++panel) {
        terms[panel] = _mm512_load_ps(b + panel * panelOfB);
        __builtin_prefetch(b + panel * panelOfB + kStepsAhead * kTileColumns);
      }
#pragma unroll
      for (int64_t row = 0; row < Rows; ++row) {
        __m512 factor = _mm512_set1_ps(
            a[RowMajor ? row * kRowPitch
                       : row / kTileRows * kPanelOfA + row % kTileRows]);
#pragma unroll
        for (int64_t panel = 0; panel < Panels; ++panel)
          sums[row][panel] =
              _mm512_fmadd_ps(factor, terms[panel], sums[row][panel]);
      }
      a += RowMajor ? 1 : kTileRows;
      b += kTileColumns;
    }
  }

  __m512 alpha = _mm512_set1_ps(strip.alpha);
#pragma unroll
  for (int64_t panel = 0; panel < Panels; ++panel) {
    int64_t column = first + panel * kTileColumns;
    auto mask = static_cast<__mmask16>(
        (1U << std::min(strip.columns - column, kTileColumns)) - 1);
    __m512 bias = strip.bias ? _mm512_maskz_loadu_ps(mask, strip.bias + column)
                             : _mm512_setzero_ps();
#pragma unroll
    for (int64_t row = 0; row < Rows; ++row) {
      float *to = strip.c + row * strip.rowStride + column;
      __m512 value = _mm512_fmadd_ps(alpha, sums[row][panel], bias);
      if (strip.accumulate)
        value = _mm512_add_ps(value, _mm512_maskz_loadu_ps(mask, to));
      _mm512_mask_storeu_ps(to, mask, value);
    }
  }
}

template <int64_t Rows, bool RowMajor>
void multiplyRows(const Strip &strip, Prefetcher &nextA, Prefetcher &nextB) {
  int64_t first = 0;
  for (; first + kTileColumns < strip.columns; first += 2 * kTileColumns)
    multiplyTiles<Rows, 2, RowMajor>(strip, first, nextA, nextB);
  if (first < strip.columns)
    multiplyTiles<Rows, 1, RowMajor>(strip, first, nextA, nextB);
}

template <bool RowMajor, int64_t... Fewer>
constexpr auto listByRows(std::integer_sequence<int64_t, Fewer...>) {
  return std::array{multiplyRows<Fewer + 1, RowMajor>...};
}

template <bool RowMajor>
constexpr auto kByRows =
    listByRows<RowMajor>(std::make_integer_sequence<int64_t, 2 * kTileRows>());

} // namespace

void multiplyAvx512(const Strip &strip, Prefetcher &nextA, Prefetcher &nextB) {
  (strip.aIsRowMajor ? kByRows<true>
                     : kByRows<false>)[strip.rows - 1](strip, nextA, nextB);
}

} // namespace shardwright::runtime::tiles
// NOLINTEND(portability-simd-intrinsics)

#pragma clang attribute pop
