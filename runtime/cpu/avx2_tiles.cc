#include "shardwright/runtime/cpu/tiles.h"

#include <algorithm>
#include <array>
#include <immintrin.h>

// Only these functions get the instructions: as a compiler flag they would also
// reach the standard library's inline code, which other files share.
#pragma clang attribute push(__attribute__((target("avx2,fma"))),              \
                             apply_to = function)

// NOLINTBEGIN(portability-simd-intrinsics)
namespace shardwright::runtime::tiles {
namespace {

constexpr int64_t kLanes = 8;

/// The first `count` lanes, which may be none or all.
__m256i getMask(int64_t count) {
  return _mm256_cmpgt_epi32(_mm256_set1_epi32(static_cast<int>(count)),
                            _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}

__m256 loadSome(const float *from, int64_t count) {
  return count >= kLanes ? _mm256_loadu_ps(from)
                         : _mm256_maskload_ps(from, getMask(count));
}

/// Turns four steps of k in eight columns of b, which lie `stride` apart.
void transposeIntoPanel(const float *from, int64_t stride, float *to) {
  __m256 pairs[4];
  for (int64_t i = 0; i < 4; ++i)
    pairs[i] = _mm256_loadu2_m128(from + (i + 4) * stride, from + i * stride);
  __m256 low01 = _mm256_unpacklo_ps(pairs[0], pairs[1]);
  __m256 low23 = _mm256_unpacklo_ps(pairs[2], pairs[3]);
  __m256 high01 = _mm256_unpackhi_ps(pairs[0], pairs[1]);
  __m256 high23 = _mm256_unpackhi_ps(pairs[2], pairs[3]);
  _mm256_store_ps(to, _mm256_shuffle_ps(low01, low23, 0x44));
  _mm256_store_ps(to + kTileColumns, _mm256_shuffle_ps(low01, low23, 0xee));
  _mm256_store_ps(to + 2 * kTileColumns,
                  _mm256_shuffle_ps(high01, high23, 0x44));
  _mm256_store_ps(to + 3 * kTileColumns,
                  _mm256_shuffle_ps(high01, high23, 0xee));
}

void packColumnMajorB(const Block &b, float *panel) {
  for (int64_t first = 0; first < b.columns; first += kTileColumns) {
    const float *from = b.data + first * b.columnStride;
    int64_t columns = std::min(kTileColumns, b.columns - first);
    int64_t turned = columns == kTileColumns ? b.rows / 4 * 4 : 0;
    for (int64_t half = 0; half < kTileColumns; half += kLanes)
      for (int64_t k = 0; k < turned; k += 4)
        transposeIntoPanel(from + half * b.columnStride + k, b.columnStride,
                           panel + k * kTileColumns + half);
    for (int64_t k = turned; k < b.rows; ++k)
      for (int64_t column = 0; column < kTileColumns; ++column)
        panel[k * kTileColumns + column] =
            column < columns ? from[column * b.columnStride + k] : 0;
    panel += b.rows * kTileColumns;
  }
}

template <int64_t Rows, bool RowMajor>
void multiplyTiles(const Strip &strip, Prefetcher &nextA, Prefetcher &nextB) {
  const float *b = strip.b;
  for (int64_t first = 0; first < strip.columns; first += kTileColumns) {
    float *c = strip.c + first;
    nextA.advance();
    nextB.advance();
    __m256 sums[Rows][2];
#pragma unroll
    for (int64_t row = 0; row < Rows; ++row) {
      sums[row][0] = sums[row][1] = _mm256_setzero_ps();
      __builtin_prefetch(c + row * strip.rowStride + kTileColumns - 1);
    }

    const float *a = strip.a;
#pragma unroll 4
    for (int64_t k = strip.depth; k > 0; --k) {
      __m256 left = _mm256_load_ps(b), right = _mm256_load_ps(b + kLanes);
#pragma unroll
      for (int64_t row = 0; row < Rows; ++row) {
        __m256 factor =
            _mm256_broadcast_ss(a + row * (RowMajor ? kRowPitch : 1));
        sums[row][0] = _mm256_fmadd_ps(factor, left, sums[row][0]);
        sums[row][1] = _mm256_fmadd_ps(factor, right, sums[row][1]);
      }
      a += RowMajor ? 1 : kTileRows;
      b += kTileColumns;
    }

    __m256 alpha = _mm256_set1_ps(strip.alpha);
#pragma unroll
    for (int64_t half = 0; half < 2; ++half) {
      int64_t count = strip.columns - first - half * kLanes;
      if (count <= 0)
        break;
      __m256 bias = strip.bias
                        ? loadSome(strip.bias + first + half * kLanes, count)
                        : _mm256_setzero_ps();
#pragma unroll
      for (int64_t row = 0; row < Rows; ++row) {
        float *to = c + row * strip.rowStride + half * kLanes;
        __m256 value = _mm256_fmadd_ps(alpha, sums[row][half], bias);
        if (strip.accumulate)
          value = _mm256_add_ps(value, loadSome(to, count));
        if (count >= kLanes)
          _mm256_storeu_ps(to, value);
        else
          _mm256_maskstore_ps(to, getMask(count), value);
      }
    }
  }
}

template <bool RowMajor>
constexpr std::array kByRows = {
    multiplyTiles<1, RowMajor>, multiplyTiles<2, RowMajor>,
    multiplyTiles<3, RowMajor>, multiplyTiles<4, RowMajor>,
    multiplyTiles<5, RowMajor>, multiplyTiles<6, RowMajor>};

} // namespace

void packA(const Block &a, float *panels) {
  if (a.isRowMajor()) {
    for (int64_t row = 0; row < a.rows; ++row)
      std::copy_n(a.data + row * a.rowStride, a.columns,
                  panels + row * kRowPitch);
    return;
  }
  // A store's last two lanes land where the next k overwrites them.
  for (int64_t k = 0; k < a.columns; ++k) {
    float *to = panels + k * kTileRows;
    for (int64_t row = 0; row < a.rows; row += kTileRows, to += kPanelOfA)
      _mm256_storeu_ps(
          to, loadSome(a.data + k * a.columnStride + row, a.rows - row));
  }
}

void packB(const Block &b, float *panels) {
  if (!b.isRowMajor())
    return packColumnMajorB(b, panels);
  // The panels share their cache sets, so each gets several lines at a time.
  constexpr int64_t kRowsAtOnce = 8;
  for (int64_t top = 0; top < b.rows; top += kRowsAtOnce) {
    for (int64_t first = 0; first < b.columns; first += kTileColumns) {
      int64_t count = b.columns - first;
      for (int64_t k = top; k < std::min(top + kRowsAtOnce, b.rows); ++k) {
        const float *from = b.data + k * b.rowStride + first;
        float *to = panels + first * b.rows + k * kTileColumns;
        _mm256_store_ps(to, loadSome(from, count));
        _mm256_store_ps(to + kLanes, loadSome(from + kLanes, count - kLanes));
      }
    }
  }
}

Prefetcher::Prefetcher(const Block &block, int64_t steps)
    : run(block.data), runs(block.isRowMajor() ? block.rows : block.columns),
      runLength(block.isRowMajor() ? block.columns : block.rows),
      runStride(block.isRowMajor() ? block.rowStride : block.columnStride),
      linesPerStep((runs * ((runLength + kLine - 1) / kLine) + steps - 1) /
                   steps) {}

void multiplyAvx2(const Strip &strip, Prefetcher &nextA, Prefetcher &nextB) {
  (strip.aIsRowMajor ? kByRows<true>
                     : kByRows<false>)[strip.rows - 1](strip, nextA, nextB);
}

} // namespace shardwright::runtime::tiles
// NOLINTEND(portability-simd-intrinsics)

#pragma clang attribute pop
