#ifndef SHARDWRIGHT_PASSES_IMPORT_CUSTOM_EXPANSION_H
#define SHARDWRIGHT_PASSES_IMPORT_CUSTOM_EXPANSION_H

#include "mlir/IR/DialectRegistry.h"

namespace shardwright::nn {

/// Gives `spmd::ExpandOpInterface` to `nn.custom`. Unlike those of the other
/// ops, its parts depend on its rule.
void registerCustomExpansion(mlir::DialectRegistry &registry);

} // namespace shardwright::nn

#endif // SHARDWRIGHT_PASSES_IMPORT_CUSTOM_EXPANSION_H
