#ifndef SHARDWRIGHT_PASSES_CODEGEN_CUDA_SIGNATURE_H
#define SHARDWRIGHT_PASSES_CODEGEN_CUDA_SIGNATURE_H

#include "shardwright/dialects/exec/program_ops.h"
#include "shardwright/passes/codegen/cuda/point_writer.h"

namespace shardwright::cuda {

/// Stands in a kernel that leaves rows of its outputs as they were. The
/// simulator looks for it, since later kernels may then read what nothing
/// wrote.
inline constexpr const char *kSkipsRowsComment =
    "// Rows past those that the data counts may stay unwritten.";

/// An array whose used size is known is a reference to an array of that size,
/// which is passed like a pointer and tells readers and checkers its bounds.
struct Parameter {
  enum class Kind : uint8_t { Array, Pointer, Scalar };

  /// With `prefix` before its name.
  std::string declare(llvm::StringRef prefix = "") const;

  Kind kind;
  /// Of an element.
  std::string type;
  std::string name;
  int64_t size = 0;
  bool isRestricted = false;
};

/// A kernel's parameters, in the order of a launch.
llvm::SmallVector<Parameter> getParameters(exec::KernelOp kernel,
                                           const exec::KernelStages &stages,
                                           const PointWriter &names);

/// Declares an array for each view, which ends at the view's last element.
llvm::SmallVector<std::string> declareViews(llvm::ArrayRef<exec::View> views);

} // namespace shardwright::cuda

#endif // SHARDWRIGHT_PASSES_CODEGEN_CUDA_SIGNATURE_H
