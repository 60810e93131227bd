// There is fast code for only some types and strides. Other problems are
// reduced to those: a batch to its matrices, and a matrix to dense f32.

#include "shardwright/runtime/cpu/product.h"

#include "shardwright/runtime/cpu/parallel.h"
#include "shardwright/runtime/support/error.h"
#include "shardwright/runtime/tensors/convert.h"

#include <mutex>

namespace shardwright::runtime {
namespace {

/// Runs a product of single matrices for each index of the batch.
class LoopedProduct final : public Product {
public:
  LoopedProduct(const MatMulProblem &problem, int64_t threads,
                std::unique_ptr<Product> single)
      : problem(problem), threads(threads), single(std::move(single)) {}

  int64_t scratchBytes() const override {
    return threads * single->scratchBytes();
  }

  Status run(const Operands &operands, std::byte *scratch) const override {
    std::mutex mutex;
    Status failure;
    auto body = [&](int64_t begin, int64_t end, int64_t thread) {
      for (int64_t index = begin; index < end; ++index) {
        Status status = single->run(operands.at(problem, index),
                                    scratch + thread * single->scratchBytes());
        if (!status.ok()) {
          std::scoped_lock lock(mutex);
          failure = status;
        }
      }
    };
    parallelFor(threads, problem.batch[0] * problem.batch[1], 1,
                std::ref(body));
    return failure;
  }

private:
  MatMulProblem problem;
  int64_t threads;
  std::unique_ptr<Product> single;
};

/// Computes the rows of a tall matrix in bands, and then those that are left.
class BandedProduct final : public Product {
public:
  static constexpr int64_t kRows = 1024;

  /// oneDNN's threads reach half their rate on 16 bits with this many rows, as
  /// in the gradient of a vocabulary's weight.
  static bool suits(const MatMulProblem &p, int64_t threads) {
    return p.operandType != ElementType::F32 && p.batch[0] * p.batch[1] == 1 &&
           p.m >= 8 * kRows * std::max<int64_t>(threads, 2);
  }

  static Result<std::unique_ptr<Product>> plan(MatMulProblem p,
                                               int64_t threads) {
    int64_t left = p.m % kRows;
    p.batch = {1, p.m / kRows};
    p.m = kRows;
    for (MatrixStrides *strides : {&p.a, &p.c})
      strides->batch = {0, kRows * strides->row};
    p.b.batch = {0, 0};
    auto product = std::make_unique<BandedProduct>();
    product->inBands = p;
    p.batch = {1, 1};
    SW_TRY_ASSIGN(std::unique_ptr<Product> band, planProduct(p, 1));
    product->bands = std::make_unique<LoopedProduct>(product->inBands, threads,
                                                     std::move(band));
    if (p.m = left; left > 0) {
      SW_TRY_ASSIGN(product->rest, planProduct(p, threads));
    }
    return product;
  }

  int64_t scratchBytes() const override {
    return std::max(bands->scratchBytes(), rest ? rest->scratchBytes() : 0);
  }

  Status run(const Operands &operands, std::byte *scratch) const override {
    SW_TRY(bands->run(operands, scratch));
    if (!rest)
      return {};
    // The rest starts where one more band would.
    MatMulProblem further = inBands;
    ++further.batch[1];
    return rest->run(operands.at(further, inBands.batch[1]), scratch);
  }

private:
  MatMulProblem inBands;
  std::unique_ptr<Product> bands, rest;
};

/// The dense f32 copy of a matrix, in scratch memory and in the same order.
class DenseCopy {
public:
  DenseCopy(ElementType type, MatrixStrides strides, int64_t rows,
            int64_t columns, int64_t scratchOffset)
      : type(type), transposed(strides.column != 1 && strides.row == 1),
        lines(transposed ? columns : rows), length(transposed ? rows : columns),
        lineStride(transposed ? strides.column : strides.row),
        elementStride(transposed ? 1 : strides.column), start(scratchOffset) {}

  MatrixStrides strides() const {
    return transposed ? MatrixStrides{{}, 1, length}
                      : MatrixStrides{{}, length, 1};
  }
  int64_t scratchEnd() const {
    return start + alignScratch(lines * length * 4);
  }
  std::byte *in(std::byte *scratch) const { return scratch + start; }

  void load(const std::byte *matrix, std::byte *scratch,
            int64_t threads) const {
    forEachRun(threads, [&](int64_t from, int64_t to, int64_t count) {
      convert(type, matrix + from, ElementType::F32, in(scratch) + to, count);
    });
  }

  void store(std::byte *matrix, std::byte *scratch, int64_t threads) const {
    forEachRun(threads, [&](int64_t to, int64_t from, int64_t count) {
      convert(ElementType::F32, in(scratch) + from, type, matrix + to, count);
    });
  }

private:
  /// Gives the byte offsets of each contiguous run in the matrix and the copy.
  void forEachRun(int64_t threads, auto action) const {
    constexpr int64_t kElementsPerThread = 16384;
    int64_t run = elementStride == 1 ? length : 1, width = byteWidth(type);
    auto body = [&](int64_t begin, int64_t end, int64_t) {
      for (int64_t line = begin; line < end; ++line)
        for (int64_t i = 0; i < length; i += run)
          action((line * lineStride + i * elementStride) * width,
                 (line * length + i) * 4, run);
    };
    parallelFor(threads, lines, 1 + kElementsPerThread / length,
                std::ref(body));
  }

  ElementType type;
  bool transposed;
  int64_t lines, length, lineStride, elementStride, start;
};

/// Computes a product of single matrices on dense f32 copies of them.
class WidenedProduct final : public Product {
public:
  WidenedProduct(const MatMulProblem &p, int64_t threads)
      : problem(p), threads(threads), a(p.operandType, p.a, p.m, p.k, 0),
        b(p.operandType, p.b, p.k, p.n, a.scratchEnd()),
        c(p.resultType, p.c, p.m, p.n, b.scratchEnd()),
        bias(p.resultType, {}, 1, p.n, c.scratchEnd()) {}

  bool create() {
    MatMulProblem wide = problem;
    wide.operandType = wide.resultType = ElementType::F32;
    wide.a = a.strides();
    wide.b = b.strides();
    wide.c = c.strides();
    dense = suitsTiledProduct(wide)
                ? planTiledProduct(wide, threads)
                : planOneDnnProduct(wide, threads, /*allowReference=*/true);
    return dense != nullptr;
  }

  int64_t scratchBytes() const override {
    return bias.scratchEnd() + dense->scratchBytes();
  }

  Status run(const Operands &operands, std::byte *scratch) const override {
    a.load(operands.a, scratch, threads);
    b.load(operands.b, scratch, threads);
    if (problem.hasBias)
      bias.load(operands.bias, scratch, threads);
    if (problem.accumulate)
      c.load(operands.c, scratch, threads);
    SW_TRY(dense->run(
        {a.in(scratch), b.in(scratch), bias.in(scratch), c.in(scratch)},
        scratch + bias.scratchEnd()));
    c.store(operands.c, scratch, threads);
    return {};
  }

private:
  MatMulProblem problem;
  int64_t threads;
  DenseCopy a, b, c, bias;
  std::unique_ptr<Product> dense;
};

/// Computes c' = b' a' in the place of a column-major c = a b.
class TransposedProduct final : public Product {
public:
  explicit TransposedProduct(std::unique_ptr<Product> swapped)
      : swapped(std::move(swapped)) {}

  static MatMulProblem swap(MatMulProblem problem) {
    std::swap(problem.m, problem.n);
    std::swap(problem.a, problem.b);
    for (MatrixStrides *strides : {&problem.a, &problem.b, &problem.c})
      std::swap(strides->row, strides->column);
    return problem;
  }

  int64_t scratchBytes() const override { return swapped->scratchBytes(); }

  Status run(const Operands &operands, std::byte *scratch) const override {
    return swapped->run({operands.b, operands.a, nullptr, operands.c}, scratch);
  }

private:
  std::unique_ptr<Product> swapped;
};

} // namespace

Product::Operands Product::Operands::at(const MatMulProblem &problem,
                                        int64_t index) const {
  auto offset = [&](const MatrixStrides &strides, ElementType type) {
    return (index / problem.batch[1] * strides.batch[0] +
            index % problem.batch[1] * strides.batch[1]) *
           byteWidth(type);
  };
  return {a + offset(problem.a, problem.operandType),
          b + offset(problem.b, problem.operandType), bias,
          c + offset(problem.c, problem.resultType)};
}

Result<std::unique_ptr<Product>> planProduct(const MatMulProblem &problem,
                                             int64_t threads) {
  if (problem.c.column != 1 && problem.c.row == 1 && !problem.hasBias) {
    SW_TRY_ASSIGN(std::unique_ptr<Product> swapped,
                  planProduct(TransposedProduct::swap(problem), threads));
    return std::make_unique<TransposedProduct>(std::move(swapped));
  }
  if (suitsStreamedProduct(problem))
    return planStreamedProduct(problem, threads);
  if (BandedProduct::suits(problem, threads))
    return BandedProduct::plan(problem, threads);
  int64_t matrices = problem.batch[0] * problem.batch[1];
  if (!suitsTiledProduct(problem)) {
    if (auto direct =
            planOneDnnProduct(problem, threads, /*allowReference=*/false))
      return direct;
  } else if (matrices == 1) {
    return planTiledProduct(problem, threads);
  }

  if (matrices > 1) {
    MatMulProblem one = problem;
    one.batch = {1, 1};
    bool splitBatch = matrices % threads == 0 || matrices >= 4 * threads;
    SW_TRY_ASSIGN(std::unique_ptr<Product> single,
                  planProduct(one, splitBatch ? 1 : threads));
    return std::make_unique<LoopedProduct>(problem, splitBatch ? threads : 1,
                                           std::move(single));
  }

  auto widened = std::make_unique<WidenedProduct>(problem, threads);
  if (!widened->create())
    return error("oneDNN cannot multiply [{}, {}] by [{}, {}]", problem.m,
                 problem.k, problem.k, problem.n);
  return widened;
}

} // namespace shardwright::runtime
