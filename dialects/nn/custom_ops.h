#ifndef SHARDWRIGHT_DIALECTS_NN_CUSTOM_OPS_H
#define SHARDWRIGHT_DIALECTS_NN_CUSTOM_OPS_H

#include "shardwright/dialects/nn/dialect.h"

#define GET_OP_CLASSES
#include "shardwright/dialects/nn/custom_ops.h.inc"

namespace shardwright::nn {

/// The attributes that the user gave the op, without those of any dialect.
llvm::SmallVector<mlir::NamedAttribute> getOwnAttributes(CustomOp op);

/// The value of an integer of any width and sign; a boolean is 0 or 1.
int64_t getInteger(mlir::IntegerAttr attr);

} // namespace shardwright::nn

#endif // SHARDWRIGHT_DIALECTS_NN_CUSTOM_OPS_H
