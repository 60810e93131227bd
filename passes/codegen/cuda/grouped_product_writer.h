#ifndef SHARDWRIGHT_PASSES_CODEGEN_CUDA_GROUPED_PRODUCT_WRITER_H
#define SHARDWRIGHT_PASSES_CODEGEN_CUDA_GROUPED_PRODUCT_WRITER_H

#include "shardwright/passes/codegen/bundle/grouped_product.h"
#include "shardwright/runtime/bundle/manifest.h"

namespace shardwright::cuda {

/// Appends the kernel of a grouped product to `source`, which starts with the
/// prelude, and gives its launch configuration.
mlir::FailureOr<runtime::Kernel> writeGroupedProduct(exec::BuiltinOp op,
                                                     const std::string &symbol,
                                                     std::string &source);

} // namespace shardwright::cuda

#endif // SHARDWRIGHT_PASSES_CODEGEN_CUDA_GROUPED_PRODUCT_WRITER_H
