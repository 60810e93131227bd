#ifndef SHARDWRIGHT_RULES_UPSTREAM_SCALAR_OPS_H
#define SHARDWRIGHT_RULES_UPSTREAM_SCALAR_OPS_H

// What sharding needs to know of the `arith` and `math` ops, whether they work
// on tensors or in a `linalg` op's body.

#include "shardwright/dialects/spmd/attrs.h"

#include "mlir/IR/Operation.h"

namespace shardwright::spmd::upstream {

/// The reduction that `op` is one step of, if a collective computes the same.
std::optional<Reduction> getReduction(mlir::Operation *op);

/// Whether `op` may trap on padding, which holds anything.
bool mayTrap(mlir::Operation *op);

/// What a device's value is worth when some of the op's operands are partial.
/// If a is a partial sum and b is whole, a * b is a partial sum too, but a + b
/// is useless, since each device would add b.
enum class Share : uint8_t { Whole, Partial, Useless };

/// The share of `op`'s results, from those of its operands.
Share getShare(Reduction reduction, mlir::Operation *op,
               llvm::ArrayRef<Share> operands);

} // namespace shardwright::spmd::upstream

#endif // SHARDWRIGHT_RULES_UPSTREAM_SCALAR_OPS_H
