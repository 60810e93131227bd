#ifndef SHARDWRIGHT_PASSES_LOCALIZE_ELEMENT_TYPES_H
#define SHARDWRIGHT_PASSES_LOCALIZE_ELEMENT_TYPES_H

#include "mlir/IR/Operation.h"

namespace shardwright::nn {

/// `spmd` ops take any elements, but the `nn` ops that these passes make of
/// them do not. Reports the first that was made for a type it cannot have.
mlir::LogicalResult verifyElementTypes(mlir::Operation *root);

} // namespace shardwright::nn

#endif // SHARDWRIGHT_PASSES_LOCALIZE_ELEMENT_TYPES_H
