#ifndef TINY_DIALECT_H
#define TINY_DIALECT_H

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include "tiny_dialect_decls.inc"

#define GET_OP_CLASSES
#include "tiny_op_decls.inc"

#endif // TINY_DIALECT_H
