// Makes a custom op's body compute one shard of its results from what that
// shard's windows cover.
//
// Each value is asked for a range along one dimension, starting with the
// results. An elementwise op asks its operands for the same range, and a slice
// or a pad for a moved one, until an operand of the custom op is reached. For
// `x([s + k - 1])`, a body that pads x and adds three slices of that thus
// becomes three slices of the halo. An op that cannot pass a range on is
// computed whole, from zeros in place of the elements that the device lacks. So
// a window that is too narrow gives wrong values, as any wrong rule does.

#ifndef SHARDWRIGHT_PASSES_DEVICE_CUSTOM_CUT_WINDOWS_H
#define SHARDWRIGHT_PASSES_DEVICE_CUSTOM_CUT_WINDOWS_H

#include "shardwright/dialects/nn/custom_ops.h"
#include "shardwright/dialects/spmd/mesh.h"
#include "shardwright/rules/rule_table.h"

namespace shardwright::nn {

/// Cuts the body along a factor of `rule` that has a window, and is split over
/// `axes`.
void cutWindows(CustomOp op, const spmd::OpRule &rule, unsigned factor,
                const spmd::Mesh &mesh, llvm::ArrayRef<spmd::Axis> axes,
                spmd::RuleCache &rules);

} // namespace shardwright::nn

#endif // SHARDWRIGHT_PASSES_DEVICE_CUSTOM_CUT_WINDOWS_H
