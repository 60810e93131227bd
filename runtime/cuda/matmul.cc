#include "shardwright/runtime/cuda/matmul.h"

#include "shardwright/runtime/bundle/launches.h"
#include "shardwright/runtime/cuda/gemm.h"
#include "shardwright/runtime/support/error.h"

namespace shardwright::runtime::cuda {
namespace {

Result<Owned<std::byte *>> makeOnes(const Gpu &gpu, ElementType type,
                                    int64_t count) {
  // 1.0 in a 32-bit word: once as f32, twice as a 16-bit type.
  uint32_t word = 0x3f800000;
  if (type != ElementType::F32)
    word = type == ElementType::BF16 ? 0x3f803f80 : 0x3c003c00;
  std::vector<uint32_t> host(count, word);
  int64_t bytes = count * byteWidth(type);
  SW_TRY_ASSIGN(Owned<std::byte *> ones, gpu.allocate(bytes));
  SW_TRY(gpu.upload(ones.get(), host.data(), bytes, Stream::Compute));
  return ones;
}

class CudaMatMulPlan final : public MatMulPlan {
public:
  CudaMatMulPlan(const Blas &blas, const MatMulProblem &problem)
      : blas(blas), problem(withShortOuterBatch(problem)),
        transposed(matrixC().transposed().isColumnMajor()) {}

  Status initialize() {
    const MatMulProblem &p = problem;
    if (p.hasBias) {
      SW_TRY_ASSIGN(ones, makeOnes(blas.gpu, p.resultType, p.m));
    }
    for (int64_t count :
         {std::min(p.batch[1], kMaxCudaBatch), p.batch[1] % kMaxCudaBatch}) {
      if (count == 0 || batches.contains(count))
        continue;
      Batch &batch = batches[count];
      SW_TRY_ASSIGN(batch.product,
                    makeGemm(matrix(p.operandType, p.m, p.k, p.a),
                             matrix(p.operandType, p.k, p.n, p.b), count,
                             {p.tf32, p.gelu, p.geluInput}));
      if (p.hasBias) {
        SW_TRY_ASSIGN(batch.biasProduct,
                      makeGemm({p.resultType, p.m, 1, 1, 1, 0},
                               {p.resultType, 1, p.n, 1, 1, 0}, count, {}));
      }
    }
    return named(warm());
  }

  Status run(const void *a, const void *b, const void *bias, void *c) override {
    const MatMulProblem &p = problem;
    return named(blas.gpu.bind([&]() -> Status {
      for (int64_t i = 0; i < p.batch[0]; ++i)
        for (int64_t j = 0; j < p.batch[1]; j += kMaxCudaBatch) {
          auto offset = [&](const MatrixStrides &strides, ElementType type) {
            return (i * strides.batch[0] + j * strides.batch[1]) *
                   byteWidth(type);
          };
          SW_TRY(runBatch(
              batches.at(std::min(p.batch[1] - j, kMaxCudaBatch)),
              static_cast<const std::byte *>(a) + offset(p.a, p.operandType),
              static_cast<const std::byte *>(b) + offset(p.b, p.operandType),
              p.hasBias ? bias : nullptr,
              static_cast<std::byte *>(c) + offset(p.c, p.resultType)));
        }
      return {};
    }));
  }

private:
  /// The calls for some number of matrices.
  struct Batch {
    std::unique_ptr<Gemm> product;
    /// If the epilogue cannot add the bias, this product of a column of ones
    /// and the bias broadcasts it over c.
    std::unique_ptr<Gemm> biasProduct;
  };

  /// Runs each call once, on zeros. cuBLASLt loads a kernel at its first use,
  /// which may wait for the device, and so for a collective that waits in turn.
  Status warm() {
    const MatMulProblem &p = problem;
    int64_t count = batches.rbegin()->first;
    auto extent = [&](int64_t rows, int64_t columns, const MatrixStrides &s) {
      return (count - 1) * s.batch[1] + (rows - 1) * s.row +
             (columns - 1) * s.column + 1;
    };
    int64_t read =
        std::max(std::max(extent(p.m, p.k, p.a), extent(p.k, p.n, p.b)) *
                     byteWidth(p.operandType),
                 p.n * byteWidth(p.resultType));
    read += -read & (kBufferAlignment - 1);
    int64_t bytes =
        read + (extent(p.m, p.n, p.c) + p.geluInput) * byteWidth(p.resultType);
    Result<Owned<std::byte *>> scratch = blas.gpu.allocate(bytes);
    // A program that leaves no room for this can run all the same.
    if (!scratch.ok())
      return {};
    std::byte *zeros = scratch->get();
    SW_TRY(blas.gpu.fill(zeros, 0, bytes, Stream::Compute));
    for (auto &[size, batch] : batches)
      SW_TRY(runBatch(batch, zeros, zeros, p.hasBias ? zeros : nullptr,
                      zeros + read));
    return blas.gpu.synchronize();
  }

  Status named(const Status &status) const {
    const MatMulProblem &p = problem;
    if (status.ok())
      return status;
    return status.within(text("{} product of {} x {} by {} x {}",
                              toString(p.operandType), p.m, p.k, p.k, p.n));
  }

  static Matrix matrix(ElementType type, int64_t rows, int64_t columns,
                       const MatrixStrides &strides) {
    return {type, rows, columns, strides.row, strides.column, strides.batch[1]};
  }

  Matrix matrixC() const {
    return matrix(problem.resultType, problem.m, problem.n, problem.c);
  }

  Result<std::unique_ptr<Gemm>> makeGemm(const Matrix &a, const Matrix &b,
                                         int64_t count,
                                         Gemm::Options options) const {
    Matrix c = matrixC();
    SW_TRY_ASSIGN(Gemm gemm,
                  transposed
                      ? Gemm::create(blas, b.transposed(), a.transposed(),
                                     c.transposed(), count, options)
                      : Gemm::create(blas, a, b, c, count, options));
    return std::make_unique<Gemm>(std::move(gemm));
  }

  Gemm::Operands operands(const void *a, const void *b, const void *bias,
                          void *c) const {
    return {transposed ? b : a, transposed ? a : b, bias, c};
  }

  Status runBatch(const Batch &batch, const void *a, const void *b,
                  const void *bias, void *c) {
    const auto &[product, biasProduct] = batch;
    float beta = problem.accumulate ? 1 : 0;
    bool inEpilogue = false;
    if (bias && transposed) {
      SW_TRY_ASSIGN(inEpilogue, product->supports(operands(a, b, bias, c)));
    }
    if (!bias || inEpilogue)
      return product->run(operands(a, b, bias, c), problem.alpha, beta);
    SW_TRY(biasProduct->run(operands(ones.get(), bias, nullptr, c), 1, beta));
    return product->run(operands(a, b, nullptr, c), problem.alpha, 1);
  }

  const Blas &blas;
  MatMulProblem problem;
  /// A row-major c is computed as the column-major c^T = b^T a^T, which is also
  /// the way round in which the epilogue can add the bias.
  bool transposed;
  /// By their number of matrices: the most that a call takes, and the rest.
  std::map<int64_t, Batch> batches;
  Owned<std::byte *> ones;
};

} // namespace

Result<std::unique_ptr<MatMulPlan>>
makeMatMulPlan(const Blas &blas, const MatMulProblem &problem) {
  auto plan = std::make_unique<CudaMatMulPlan>(blas, problem);
  SW_TRY(blas.gpu.bind([&] { return plan->initialize(); }));
  return plan;
}

} // namespace shardwright::runtime::cuda
