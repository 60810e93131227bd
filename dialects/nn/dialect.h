#ifndef SHARDWRIGHT_DIALECTS_NN_DIALECT_H
#define SHARDWRIGHT_DIALECTS_NN_DIALECT_H

// The nn dialect, its enums and its interfaces, without the ops.

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpDefinition.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"
#include "shardwright/dialects/nn/shapes.h"

#include "shardwright/dialects/nn/dialect.h.inc"
#include "shardwright/dialects/nn/enums.h.inc"
#include "shardwright/dialects/nn/interfaces.h.inc"

#endif // SHARDWRIGHT_DIALECTS_NN_DIALECT_H
