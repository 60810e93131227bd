#ifndef SHARDWRIGHT_PASSES_CUSTOM_PASSES_H
#define SHARDWRIGHT_PASSES_CUSTOM_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace shardwright::nn {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "shardwright/passes/custom/passes.h.inc"

} // namespace shardwright::nn

#endif // SHARDWRIGHT_PASSES_CUSTOM_PASSES_H
