// An f32 product for AVX2 and AVX-512, where oneDNN is well below the peak on a
// transformer's shapes.
//
// A thread takes a rectangle of the result, and goes along k. A block of b
// stays in its L2 cache while panels of a pass through L1. Each block is packed
// just before its use and fetched during the one before, so threads share
// nothing, and the order of the sums does not depend on their number.

#include "shardwright/runtime/cpu/parallel.h"
#include "shardwright/runtime/cpu/product.h"
#include "shardwright/runtime/cpu/tiles.h"

#include <algorithm>

namespace shardwright::runtime {
namespace {

using namespace tiles;

constexpr int64_t kBlockRows = 48;
constexpr int64_t kPackedA = kBlockRows / kTileRows * kPanelOfA;
/// With more rows, a rectangle of the result would leave the cache.
constexpr int64_t kMaxRows = 1536;

struct InnerLoops {
  decltype(&multiplyAvx2) multiply;
  /// What `multiply` computes at a time, and how often it prefetches meanwhile.
  int64_t rows, columns, advances;
  /// A block of b fills less than half of such a processor's L2 cache.
  int64_t blockColumns;
};

InnerLoops chooseInnerLoops() {
  if (__builtin_cpu_supports("avx512f"))
    return {multiplyAvx512, 2 * kTileRows, 2 * kTileColumns, kAvx512Advances,
            384};
  return {multiplyAvx2, kTileRows, kTileColumns, 1, 192};
}

/// The multiple of `unit` that cuts `size` into `parts` most evenly.
int64_t getPartSize(int64_t size, int64_t parts, int64_t unit) {
  return divideUp(divideUp(size, parts), unit) * unit;
}

class TiledProduct final : public Product {
public:
  TiledProduct(const MatMulProblem &problem, int64_t threads)
      : p(problem), threads(threads),
        depth(getPartSize(p.k, divideUp(p.k, kDepth), 4)) {
    int64_t across = divideUp(p.n, inner.blockColumns);
    int64_t down = divideUp(p.m, kMaxRows);
    // Cut further, along the longer side, until the threads have equal shares.
    while (across * down % threads != 0 && across * down < 8 * threads)
      ++(p.n / across >= p.m / down ? across : down);
    width = getPartSize(p.n, across, inner.columns);
    height = getPartSize(p.m, down, inner.rows);
  }

  int64_t scratchBytes() const override { return threads * threadBytes(); }

  Status run(const Operands &operands, std::byte *scratch) const override {
    auto body = [&](int64_t begin, int64_t end, int64_t thread) {
      auto *packed =
          reinterpret_cast<float *>(scratch + thread * threadBytes());
      for (int64_t step = begin * steps(); step < end * steps(); ++step)
        runStep(operands, locate(step),
                locate(std::min(step + 1, end * steps() - 1)), packed);
    };
    parallelFor(threads, divideUp(p.m, height) * divideUp(p.n, width), 1,
                std::ref(body));
    return {};
  }

private:
  /// Where a block of b and the rows of a that it meets begin.
  struct Corner {
    int64_t row, column, k;
  };

  int64_t threadBytes() const {
    return alignScratch(4 * (kPackedA + kDepth * inner.blockColumns));
  }
  int64_t steps() const { return divideUp(p.k, depth); }

  Corner locate(int64_t step) const {
    int64_t rectangle = step / steps(), across = divideUp(p.n, width);
    return {rectangle / across * height, rectangle % across * width,
            step % steps() * depth};
  }

  Block getA(const Operands &operands, Corner at, int64_t row) const {
    return {reinterpret_cast<const float *>(operands.a) + row * p.a.row +
                at.k * p.a.column,
            std::min({kBlockRows, at.row + height - row, p.m - row}),
            std::min(depth, p.k - at.k), p.a.row, p.a.column};
  }

  Block getB(const Operands &operands, Corner at) const {
    return {reinterpret_cast<const float *>(operands.b) + at.k * p.b.row +
                at.column * p.b.column,
            std::min(depth, p.k - at.k), std::min(width, p.n - at.column),
            p.b.row, p.b.column};
  }

  void runStep(const Operands &operands, Corner at, Corner next,
               float *packed) const {
    Block b = getB(operands, at);
    packB(b, packed + kPackedA);
    int64_t end = std::min(at.row + height, p.m);
    auto countTiles = [&](int64_t rows) {
      return inner.advances * divideUp(rows, inner.rows) *
             divideUp(b.columns, inner.columns);
    };
    Prefetcher nextB(getB(operands, next), countTiles(end - at.row));
    const auto *bias = reinterpret_cast<const float *>(operands.bias);
    Strip strip{.b = packed + kPackedA,
                .bias = p.hasBias && at.k == 0 ? bias + at.column : nullptr,
                .columns = b.columns,
                .depth = b.rows,
                .rowStride = p.c.row,
                .alpha = p.alpha,
                .accumulate = p.accumulate || at.k > 0};

    for (int64_t row = at.row; row < end; row += kBlockRows) {
      Block a = getA(operands, at, row);
      packA(a, packed);
      Prefetcher nextA(row + kBlockRows < end
                           ? getA(operands, at, row + kBlockRows)
                           : getA(operands, next, next.row),
                       countTiles(a.rows));
      strip.aIsRowMajor = a.isRowMajor();
      for (int64_t top = 0; top < a.rows; top += inner.rows) {
        strip.a = packed + top / kTileRows * kPanelOfA;
        strip.c = reinterpret_cast<float *>(operands.c) +
                  (row + top) * p.c.row + at.column;
        strip.rows = std::min(inner.rows, a.rows - top);
        inner.multiply(strip, nextA, nextB);
      }
    }
  }

  InnerLoops inner = chooseInnerLoops();
  MatMulProblem p;
  int64_t threads;
  /// Of a block, and of a rectangle of the result.
  int64_t depth, width = 0, height = 0;
};

} // namespace

bool canTileProduct(const MatMulProblem &problem) {
  for (const MatrixStrides &strides : {problem.a, problem.b})
    if (strides.row != 1 && strides.column != 1)
      return false;
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
         problem.operandType == ElementType::F32 && problem.c.column == 1;
}

bool suitsTiledProduct(const MatMulProblem &problem) {
  // With AVX-512, oneDNN does as well on a narrow or a column-major b.
  constexpr int64_t kMinWideColumns = 256;
  if (__builtin_cpu_supports("avx512f") &&
      (problem.b.column != 1 || problem.n < kMinWideColumns))
    return false;
  // With one row of tiles, packing b takes longer than using it.
  return canTileProduct(problem) && problem.m > kTileRows;
}

std::unique_ptr<Product> planTiledProduct(const MatMulProblem &problem,
                                          int64_t threads) {
  return std::make_unique<TiledProduct>(problem, threads);
}

} // namespace shardwright::runtime
