#ifndef SHARDWRIGHT_RULES_PROJECTION_H
#define SHARDWRIGHT_RULES_PROJECTION_H

// Turns the axes of a dimension into the axes of its factors, and back.
//
// Take a dimension of 12 that is the factors (h d), of sizes 2 and 6, split
// over "x" of size 4. The major factor takes what divides it, the sub-axis
// "x":(1)2; being used up, it lets d take the rest, "x":(2)2. Had "x" size 3,
// nothing would divide h, and the split would not cross the op.

#include "shardwright/dialects/spmd/mesh.h"
#include "shardwright/rules/op_rule.h"

namespace shardwright::spmd {

/// The axes that split each factor of a rule.
using FactorAxes = llvm::SmallVector<Axes, 4>;

/// Gives each of `dim`'s factors, in order, its share of `axes`. Axes that no
/// factor can take are left out. A whole factor takes none.
FactorAxes projectDim(const Mesh &mesh, const OpRule &rule,
                      const DimFactors &dim, llvm::ArrayRef<Axis> axes);

/// The inverse, for the shares of `dim`'s factors in order. Fails if a factor
/// is split while one before it is not used up, as that shard would be strided.
std::optional<Axes> joinDim(const OpRule &rule, const DimFactors &dim,
                            llvm::ArrayRef<Axes> shares);

} // namespace shardwright::spmd

#endif // SHARDWRIGHT_RULES_PROJECTION_H
