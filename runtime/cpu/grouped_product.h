#ifndef SHARDWRIGHT_RUNTIME_CPU_GROUPED_PRODUCT_H
#define SHARDWRIGHT_RUNTIME_CPU_GROUPED_PRODUCT_H

#include "shardwright/runtime/bundle/grouped_product.h"
#include "shardwright/runtime/cpu/host_memory.h"
#include "shardwright/runtime/cpu/product.h"

#include <map>

namespace shardwright::runtime {

/// Computes a GroupedProduct on the CPU.
///
/// Each call reads the sizes and cuts the groups' results into *pieces*, which
/// the threads take in turn, the largest first. A piece is a one-thread
/// Product, planned when its shape first occurs.
class GroupedProductPlan {
public:
  GroupedProductPlan(const GroupedProduct &problem, int64_t threads)
      : p(problem), threads(threads) {}

  /// `buffers` are those of a launch. `scratch` grows if it must.
  Status run(std::span<void *const> buffers, HostScratch &scratch);

private:
  struct Range {
    int64_t first, size;
  };
  struct Plan {
    std::unique_ptr<Product> product;
    /// If not 0, the product takes copies of the run that are so many rows
    /// long, which precede its own scratch memory.
    int64_t paddedRows = 0, leftBytes = 0, rightBytes = 0;
  };
  /// It has these parts of the rows, of k and of n. Without rows it has no
  /// plan, and clears its weights.
  struct Piece {
    int64_t group;
    Range rows, k, n;
    const Plan *plan = nullptr;

    int64_t getCost() const;
  };

  void cut(const int32_t *sizes);
  MatMulProblem describe(const Piece &piece, int64_t paddedRows) const;
  Result<const Plan *> findPlan(const Piece &piece);
  Status compute(const Piece &piece, std::span<void *const> buffers,
                 std::byte *scratch) const;

  GroupedProduct p;
  int64_t threads;
  std::map<MatMulProblem, Plan> plans;
  std::vector<Piece> pieces;
};

} // namespace shardwright::runtime

#endif // SHARDWRIGHT_RUNTIME_CPU_GROUPED_PRODUCT_H
