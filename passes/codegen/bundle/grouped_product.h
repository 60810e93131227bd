#ifndef SHARDWRIGHT_PASSES_CODEGEN_BUNDLE_GROUPED_PRODUCT_H
#define SHARDWRIGHT_PASSES_CODEGEN_BUNDLE_GROUPED_PRODUCT_H

// The builtins that both targets have for `nn.grouped_matmul` and
// `nn.grouped_outer`. Their views are a launch's buffers, as
// runtime/bundle/grouped_product.h has them. With `transposed`, that of the
// weights is `[groups, n, k]`. `balanced` and `accumulate` are given too.

#include "shardwright/dialects/exec/program_ops.h"
#include "shardwright/runtime/bundle/grouped_product.h"

namespace shardwright {

bool isGroupedProduct(exec::BuiltinOp op);

/// On failure it has emitted a diagnostic.
mlir::FailureOr<runtime::GroupedProduct>
describeGroupedProduct(exec::BuiltinOp op);

} // namespace shardwright

#endif // SHARDWRIGHT_PASSES_CODEGEN_BUNDLE_GROUPED_PRODUCT_H
