// A product with few rows, such as a decoder's for one token.
//
// Its time is that of reading b, so b is read once, where it lies, and is
// fetched ahead of its use. The order of a sum does not depend on the number
// of threads.

#include "shardwright/runtime/cpu/parallel.h"
#include "shardwright/runtime/cpu/product.h"
#include "shardwright/runtime/cpu/streams.h"
#include "shardwright/runtime/tensors/convert.h"

#include <algorithm>

namespace shardwright::runtime {
namespace {

using namespace streams;

/// With more rows, packing b pays.
constexpr int64_t kMaxRows = 8;
/// The most columns whose sums are kept at a time.
constexpr int64_t kMaxWidth = 4096;
/// A thread has no less of b to read.
constexpr int64_t kBytesPerThread = 16 << 10;
/// Threads that took different columns of a narrow, row-major b would each read
/// short pieces. So such a b is first cut along k, into this many slabs.
constexpr int64_t kSlabs = 4;

int64_t roundToSteps(int64_t size) { return divideUp(size, kStep) * kStep; }

class StreamedProduct final : public Product {
public:
  StreamedProduct(const MatMulProblem &problem, int64_t threads)
      : p(problem), threads(threads), isRowMajor(p.b.column == 1) {
    int64_t matrices = p.batch[0] * p.batch[1];
    int64_t bytes = p.n * p.k * byteWidth(p.operandType);
    if (isRowMajor && matrices == 1 && p.n <= kMaxWidth &&
        bytes >= kSlabs * kBytesPerThread)
      depth = divideUp(p.k, kSlabs);
    slabs = divideUp(p.k, depth);
    int64_t parts = std::clamp<int64_t>(bytes / slabs / kBytesPerThread, 1,
                                        divideUp(threads, matrices * slabs));
    parts *= divideUp(divideUp(p.n, parts), kMaxWidth);
    width = roundToSteps(divideUp(p.n, parts));
    panels = divideUp(p.n, width);
    items = matrices * slabs * panels;
    grain = divideUp(kBytesPerThread, divideUp(bytes, slabs * panels));
  }

  int64_t scratchBytes() const override {
    return 4 *
           (threads * threadFloats() + (slabs > 1 ? items * sumFloats() : 0));
  }

  Status run(const Operands &operands, std::byte *scratch) const override {
    auto *own = reinterpret_cast<float *>(scratch);
    float *partial = own + threads * threadFloats();
    auto body = [&](int64_t begin, int64_t end, int64_t thread) {
      float *sums = own + thread * threadFloats();
      float *spare = sums + sumFloats(), *a = spare + width;
      for (int64_t item = begin; item < end; ++item) {
        Operands matrices = operands.at(p, item / panels / slabs);
        int64_t k = item / panels % slabs * depth,
                column = item % panels * width;
        if (item == begin || column == 0)
          widen(matrices.a, k, a);
        multiply(a, matrices.b, k, column,
                 slabs > 1 ? partial + item * sumFloats() : sums);
        if (slabs == 1)
          store(sums, matrices, column, spare);
      }
    };
    parallelFor(threads, items, grain, std::ref(body));

    for (int64_t panel = 0; slabs > 1 && panel < panels; ++panel) {
      float *sums = partial + panel * sumFloats();
      for (int64_t slab = 1; slab < slabs; ++slab)
        add(sums + slab * panels * sumFloats(), sums, sumFloats());
      store(sums, operands, panel * width, own);
    }
    return {};
  }

private:
  int64_t sumFloats() const { return p.m * width; }
  /// A panel's sums, a spare row, and a slab's part of a.
  int64_t threadFloats() const {
    return sumFloats() + width + p.m * roundToSteps(depth);
  }

  static void add(const float *terms, float *sums, int64_t count) {
    std::transform(sums, sums + count, terms, sums, std::plus());
  }

  /// Copies the columns of a for the slab that starts at `first`.
  void widen(const std::byte *a, int64_t first, float *wide) const {
    int64_t count = std::min(depth, p.k - first), pitch = roundToSteps(depth);
    int64_t size = byteWidth(p.operandType), run = p.a.column == 1 ? count : 1;
    for (int64_t row = 0; row < p.m; ++row, wide += pitch) {
      for (int64_t k = 0; k < count; k += run)
        convert(p.operandType,
                a + (row * p.a.row + (first + k) * p.a.column) * size,
                ElementType::F32, wide + k, run);
      std::fill(wide + count, wide + pitch, 0);
      if (!isRowMajor)
        arrangeForDots(p.operandType, wide, pitch);
    }
  }

  void multiply(const float *a, const std::byte *b, int64_t k, int64_t column,
                float *sums) const {
    (isRowMajor ? multiplyRowMajor : multiplyColumnMajor)(
        {.type = p.operandType,
         .a = a,
         .b =
             b + (k * p.b.row + column * p.b.column) * byteWidth(p.operandType),
         .sums = sums,
         .rows = p.m,
         .columns = std::min(width, p.n - column),
         .depth = std::min(depth, p.k - k),
         .pitchOfA = roundToSteps(depth),
         .pitchOfB = isRowMajor ? p.b.row : p.b.column,
         .pitchOfSums = width});
  }

  /// Makes the panel of c that starts at `column` from its sums.
  void store(float *sums, const Operands &operands, int64_t column,
             float *spare) const {
    int64_t size = byteWidth(p.resultType);
    int64_t count = std::min(width, p.n - column);
    for (int64_t row = 0; row < p.m; ++row, sums += width) {
      auto addRow = [&](const std::byte *terms) {
        convert(p.resultType, terms, ElementType::F32, spare, count);
        add(spare, sums, count);
      };
      std::byte *c = operands.c + (row * p.c.row + column) * size;
      if (float alpha = p.alpha; alpha != 1)
        std::transform(sums, sums + count, sums,
                       [=](float sum) { return alpha * sum; });
      if (p.hasBias)
        addRow(operands.bias + column * size);
      if (p.accumulate)
        addRow(c);
      convert(ElementType::F32, sums, p.resultType, c, count);
    }
  }

  MatMulProblem p;
  int64_t threads;
  bool isRowMajor;
  /// A matrix of b is cut into `slabs` of `depth` rows, and each of those into
  /// `panels` of `width` columns. A panel is a work item.
  int64_t depth = p.k, slabs = 0, width = 0, panels = 0;
  int64_t items = 0, grain = 0;
};

} // namespace

bool suitsStreamedProduct(const MatMulProblem &problem) {
  return isSupported() && problem.m <= kMaxRows && problem.c.column == 1 &&
         (problem.b.column == 1 ? problem.n : problem.k) >= kStep;
}

std::unique_ptr<Product> planStreamedProduct(const MatMulProblem &problem,
                                             int64_t threads) {
  return std::make_unique<StreamedProduct>(problem, threads);
}

} // namespace shardwright::runtime
