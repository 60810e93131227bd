#ifndef SHARDWRIGHT_PASSES_CODEGEN_CPU_CACHE_ATTENTION_H
#define SHARDWRIGHT_PASSES_CODEGEN_CPU_CACHE_ATTENTION_H

#include "shardwright/passes/codegen/bundle/cache_attention.h"

namespace shardwright::cpu {

/// Adds to `module` a function `symbol` with the signature of a CPU kernel.
void emitCacheAttention(const CacheAttention &problem, llvm::StringRef symbol,
                        mlir::ModuleOp module);

} // namespace shardwright::cpu

#endif // SHARDWRIGHT_PASSES_CODEGEN_CPU_CACHE_ATTENTION_H
