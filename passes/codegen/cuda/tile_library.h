#ifndef SHARDWRIGHT_PASSES_CODEGEN_CUDA_TILE_LIBRARY_H
#define SHARDWRIGHT_PASSES_CODEGEN_CUDA_TILE_LIBRARY_H

#include "shardwright/passes/codegen/cuda/attention_tiling.h"

#include <string>

namespace shardwright::cuda {

/// The source of the namespace `tiles`, for blocks of this tiling. `element` is
/// "bf16" or "f16".
std::string writeTileLibrary(const AttentionTiling &tiling,
                             const std::string &element);

} // namespace shardwright::cuda

#endif // SHARDWRIGHT_PASSES_CODEGEN_CUDA_TILE_LIBRARY_H
