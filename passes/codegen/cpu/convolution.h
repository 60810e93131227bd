#ifndef SHARDWRIGHT_PASSES_CODEGEN_CPU_CONVOLUTION_H
#define SHARDWRIGHT_PASSES_CODEGEN_CPU_CONVOLUTION_H

// The convolutions that the CPU leaves to its runtime's library.

#include "shardwright/dialects/exec/program_ops.h"
#include "shardwright/runtime/bundle/convolution.h"

namespace shardwright::cpu {

inline constexpr llvm::StringLiteral kConvolutionKind = "convolution";

/// The answer of `Target::findKernel`, if `op` is such a convolution.
mlir::ArrayAttr findConvolutionKernel(mlir::Operation *op);

/// Of a builtin of that kind. On failure it has emitted a diagnostic.
mlir::FailureOr<runtime::Convolution> describeConvolution(exec::BuiltinOp op);

} // namespace shardwright::cpu

#endif
