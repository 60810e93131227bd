#ifndef SHARDWRIGHT_PASSES_CODEGEN_CUDA_ATTENTION_WRITER_H
#define SHARDWRIGHT_PASSES_CODEGEN_CUDA_ATTENTION_WRITER_H

#include "shardwright/dialects/exec/program_ops.h"
#include "shardwright/runtime/bundle/manifest.h"

namespace shardwright::cuda {

/// Whether `op` is attention or its gradient, with types and sizes that the
/// kernels of attention.cuh take.
bool hasAttentionKernel(mlir::Operation *op);

/// Appends the kernel that `op` launches to `source`, which starts with the
/// prelude, and gives its launch configuration. With `hasWarpgroups` it may
/// compile only for sm_90a.
runtime::Kernel writeAttention(exec::BuiltinOp op, const std::string &symbol,
                               bool hasWarpgroups, std::string &source);

} // namespace shardwright::cuda

#endif // SHARDWRIGHT_PASSES_CODEGEN_CUDA_ATTENTION_WRITER_H
