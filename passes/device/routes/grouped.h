#ifndef SHARDWRIGHT_PASSES_DEVICE_ROUTES_GROUPED_H
#define SHARDWRIGHT_PASSES_DEVICE_ROUTES_GROUPED_H

#include "shardwright/passes/device/routes/routing.h"

namespace shardwright::nn {

/// Computes `op` as a grouped product. An operand with tokens is given as its
/// rows, and a result with tokens is returned as rows.
mlir::Value buildGroupedProduct(GraphBuilder &g, const Routing &routing,
                                RoutedEinsumOp op, mlir::Value lhs,
                                mlir::Value rhs);

} // namespace shardwright::nn

#endif // SHARDWRIGHT_PASSES_DEVICE_ROUTES_GROUPED_H
