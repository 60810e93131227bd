#ifndef SHARDWRIGHT_RUNTIME_CPU_TILES_H
#define SHARDWRIGHT_RUNTIME_CPU_TILES_H

// The inner loops of tiled_product.cc. All need AVX2 and FMA.

#include <cstdint>

namespace shardwright::runtime::tiles {

/// A tile of the result fills twelve of AVX2's sixteen registers.
inline constexpr int64_t kTileRows = 6, kTileColumns = 16;
/// The most terms that a tile adds up at once.
inline constexpr int64_t kDepth = 256;
/// A cache line more than `kDepth`, so that packed rows do not share sets.
inline constexpr int64_t kRowPitch = kDepth + 16;
inline constexpr int64_t kPanelOfA = kTileRows * kRowPitch;

/// The floats in a cache line.
inline constexpr int64_t kLine = 16;

/// Part of a matrix. One of its strides is 1.
struct Block {
  const float *data;
  int64_t rows, columns, rowStride, columnStride;

  bool isRowMajor() const { return columnStride == 1; }
};

/// Copies `a` into panels of `kTileRows` rows, each `kPanelOfA` floats long.
/// They keep its order: [row][k] if it is row-major, and otherwise [k][row].
void packA(const Block &a, float *panels);

/// Copies `b` into panels [k][kTileColumns], filling the last up with zeros.
void packB(const Block &b, float *panels);

/// Brings a block into the cache, a few lines at a time.
class Prefetcher {
public:
  /// Covers all of `block` in that many calls of `advance`.
  Prefetcher(const Block &block, int64_t steps);

  void advance() {
    for (int64_t line = 0; line < linesPerStep && runs > 0; ++line) {
      __builtin_prefetch(run + position, 0, 2);
      position += kLine;
      if (position >= runLength) {
        position = 0;
        run += --runs > 0 ? runStride : 0;
      }
    }
  }

private:
  const float *run = nullptr;
  int64_t runs = 0, runLength = 0, runStride = 0, position = 0;
  int64_t linesPerStep = 0;
};

/// c = alpha * a * b + bias (unless null) + c (if `accumulate`), for the first
/// rows of packed `a` and all panels of `b`.
struct Strip {
  const float *a, *b, *bias;
  float *c;
  int64_t rows, columns, depth, rowStride;
  float alpha;
  bool aIsRowMajor, accumulate;
};

/// Takes one panel of `a`. Advances both prefetchers once for each tile.
void multiplyAvx2(const Strip &strip, Prefetcher &nextA, Prefetcher &nextB);

inline constexpr int64_t kAvx512Advances = 4;

/// Takes up to two panels of `a`, and two by two tiles at a time. For each of
/// those it advances the prefetchers `kAvx512Advances` times.
void multiplyAvx512(const Strip &strip, Prefetcher &nextA, Prefetcher &nextB);

} // namespace shardwright::runtime::tiles

#endif // SHARDWRIGHT_RUNTIME_CPU_TILES_H
