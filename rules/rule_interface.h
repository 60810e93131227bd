#ifndef SHARDWRIGHT_RULES_RULE_INTERFACE_H
#define SHARDWRIGHT_RULES_RULE_INTERFACE_H

#include "mlir/IR/OpDefinition.h"

#include <string>

#include "shardwright/rules/rule_interface.h.inc"

#endif // SHARDWRIGHT_RULES_RULE_INTERFACE_H
