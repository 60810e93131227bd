#ifndef SHARDWRIGHT_PASSES_RULES_PASSES_H
#define SHARDWRIGHT_PASSES_RULES_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace shardwright::spmd {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "shardwright/passes/rules/passes.h.inc"

} // namespace shardwright::spmd

#endif // SHARDWRIGHT_PASSES_RULES_PASSES_H
