#ifndef SHARDWRIGHT_PASSES_CODEGEN_CUDA_CACHE_ATTENTION_WRITER_H
#define SHARDWRIGHT_PASSES_CODEGEN_CUDA_CACHE_ATTENTION_WRITER_H

#include "shardwright/passes/codegen/bundle/cache_attention.h"
#include "shardwright/runtime/bundle/manifest.h"

namespace shardwright::cuda {

/// Appends the kernel `symbol` to `source`, which has the prelude.
runtime::Kernel writeCacheAttention(const CacheAttention &problem,
                                    const std::string &symbol,
                                    std::string &source);

} // namespace shardwright::cuda

#endif // SHARDWRIGHT_PASSES_CODEGEN_CUDA_CACHE_ATTENTION_WRITER_H
