#ifndef SHARDWRIGHT_PASSES_REPORT_PASSES_H
#define SHARDWRIGHT_PASSES_REPORT_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace shardwright {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "shardwright/passes/report/passes.h.inc"

} // namespace shardwright

#endif // SHARDWRIGHT_PASSES_REPORT_PASSES_H
