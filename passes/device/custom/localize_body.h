#ifndef SHARDWRIGHT_PASSES_DEVICE_CUSTOM_LOCALIZE_BODY_H
#define SHARDWRIGHT_PASSES_DEVICE_CUSTOM_LOCALIZE_BODY_H

#include "shardwright/dialects/nn/custom_ops.h"
#include "shardwright/passes/sharding/layouts/layout.h"
#include "shardwright/rules/rule_table.h"

namespace shardwright::nn {

/// Makes the body that of one device, given the op's `position`. `getsCarries`
/// says that the op's rule has a split scan.
mlir::LogicalResult localizeBody(CustomOp op, mlir::ArrayAttr position,
                                 bool getsCarries, spmd::LayoutTable &layouts,
                                 spmd::RuleCache &rules);

} // namespace shardwright::nn

#endif // SHARDWRIGHT_PASSES_DEVICE_CUSTOM_LOCALIZE_BODY_H
