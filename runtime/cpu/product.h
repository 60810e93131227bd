#ifndef SHARDWRIGHT_RUNTIME_CPU_PRODUCT_H
#define SHARDWRIGHT_RUNTIME_CPU_PRODUCT_H

#include "shardwright/runtime/bundle/schedule.h"
#include "shardwright/runtime/support/status.h"

#include <memory>

namespace shardwright::runtime {

/// A way to compute a MatMulProblem on the CPU.
class Product {
public:
  struct Operands {
    const std::byte *a, *b, *bias;
    std::byte *c;

    /// The matrices at a row-major index of the problem's batch.
    Operands at(const MatMulProblem &problem, int64_t index) const;
  };

  virtual ~Product() = default;

  /// A multiple of kBufferAlignment.
  virtual int64_t scratchBytes() const = 0;

  /// Several threads may run a one-thread product at once, each with scratch
  /// memory of its own.
  virtual Status run(const Operands &operands, std::byte *scratch) const = 0;
};

/// The fastest way that this CPU has, on `threads` threads.
Result<std::unique_ptr<Product>> planProduct(const MatMulProblem &problem,
                                             int64_t threads);

/// One oneDNN primitive. Null if oneDNN has none for the problem, or if it has
/// only its reference code and `allowReference` is not set.
std::unique_ptr<Product> planOneDnnProduct(const MatMulProblem &problem,
                                           int64_t threads,
                                           bool allowReference);

/// Whether the problem has so few rows that `planStreamedProduct` is fastest.
bool suitsStreamedProduct(const MatMulProblem &problem);

/// For a problem that suits it.
std::unique_ptr<Product> planStreamedProduct(const MatMulProblem &problem,
                                             int64_t threads);

/// Whether `planTiledProduct` takes the problem on this CPU.
bool canTileProduct(const MatMulProblem &problem);

/// Whether `planTiledProduct` is the faster for this CPU and these matrices.
bool suitsTiledProduct(const MatMulProblem &problem);

/// For a problem that it takes, and that has no batch.
std::unique_ptr<Product> planTiledProduct(const MatMulProblem &problem,
                                          int64_t threads);

inline int64_t divideUp(int64_t a, int64_t b) { return (a + b - 1) / b; }

inline int64_t alignScratch(int64_t bytes) {
  return divideUp(bytes, kBufferAlignment) * kBufferAlignment;
}

} // namespace shardwright::runtime

#endif // SHARDWRIGHT_RUNTIME_CPU_PRODUCT_H
