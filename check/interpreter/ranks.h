// Which rank is where, and which holds what. This follows the documented layout
// and shares no code with the partitioner or the runtime, which it checks.

#ifndef SHARDWRIGHT_CHECK_INTERPRETER_RANKS_H
#define SHARDWRIGHT_CHECK_INTERPRETER_RANKS_H

#include "mlir/IR/BuiltinOps.h"
#include "shardwright/check/interpreter/tensor.h"
#include "shardwright/dialects/spmd/attrs.h"

namespace shardwright::interpreter {

/// A value on each rank.
using Shards = std::vector<Tensor>;

/// What stands for elements that may hold anything: NaNs, or wild integers.
Tensor makeGarbage(mlir::Type elementType, llvm::ArrayRef<int64_t> shape);

/// The ranks of a module's mesh; one if it has none.
class Ranks {
public:
  explicit Ranks(mlir::ModuleOp module);

  int64_t size() const { return count; }

  /// The number of ranks in each group that `axes` span.
  int64_t groupSize(llvm::ArrayRef<spmd::AxisAttr> axes) const;
  /// The number of `rank` within its group.
  int64_t position(int64_t rank, llvm::ArrayRef<spmd::AxisAttr> axes) const;
  /// The rank that has the number `position` in the group of `rank`.
  int64_t peer(int64_t rank, llvm::ArrayRef<spmd::AxisAttr> axes,
               int64_t position) const;

  /// Cuts a tensor into shards whose padding is NaN or a wild integer.
  Shards split(const Tensor &whole, spmd::ShardingAttr sharding) const;
  /// The inverse of `split`. Fails if replicas differ in any bit.
  mlir::FailureOr<Tensor>
  join(const Shards &shards, llvm::ArrayRef<int64_t> shape,
       spmd::ShardingAttr sharding,
       llvm::function_ref<mlir::InFlightDiagnostic()> emitError) const;

private:
  /// A coordinate is one digit of the rank, written in a mixed radix.
  struct Digit {
    int64_t stride;
    int64_t size;
    int64_t of(int64_t rank) const { return rank / stride % size; }
  };
  /// The part of a whole tensor that one rank holds.
  struct Window {
    Index offset;
    Index extent;
    Index padded;
    Index toGlobal(Index local) const;
  };

  Digit digit(spmd::AxisAttr axis) const;
  Window window(int64_t rank, llvm::ArrayRef<int64_t> shape,
                spmd::ShardingAttr sharding) const;

  llvm::DenseMap<mlir::StringAttr, Digit> digits;
  int64_t count = 1;
};

} // namespace shardwright::interpreter

#endif // SHARDWRIGHT_CHECK_INTERPRETER_RANKS_H
