#ifndef SHARDWRIGHT_DIALECTS_EXEC_DIALECT_H
#define SHARDWRIGHT_DIALECTS_EXEC_DIALECT_H

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpImplementation.h"

#include "shardwright/dialects/exec/dialect.h.inc"
#include "shardwright/dialects/exec/enums.h.inc"

namespace shardwright::exec {

/// The bytes that one element of this type takes in memory.
int64_t getElementBytes(mlir::Type elementType);

/// The bytes of a tensor or a memref of static shape.
int64_t getBytes(mlir::Type shapedType);

} // namespace shardwright::exec

#endif
