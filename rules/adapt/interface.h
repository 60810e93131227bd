#ifndef SHARDWRIGHT_RULES_ADAPT_INTERFACE_H
#define SHARDWRIGHT_RULES_ADAPT_INTERFACE_H

#include "mlir/IR/Builders.h"
#include "mlir/IR/OpDefinition.h"

#include "shardwright/rules/adapt/interface.h.inc"

#endif // SHARDWRIGHT_RULES_ADAPT_INTERFACE_H
