#ifndef SHARDWRIGHT_DIALECTS_SPMD_INTERFACES_H
#define SHARDWRIGHT_DIALECTS_SPMD_INTERFACES_H

#include "mlir/IR/Builders.h"
#include "mlir/IR/OpDefinition.h"

#include "shardwright/dialects/spmd/interfaces.h.inc"

#endif // SHARDWRIGHT_DIALECTS_SPMD_INTERFACES_H
