#include "shardwright/passes/codegen/cuda/signature.h"

#include "mlir/IR/TypeUtilities.h"
#include "shardwright/passes/codegen/cuda/scalar_code.h"
#include "shardwright/passes/codegen/schedule/marks.h"

using namespace mlir;

namespace shardwright::cuda {

/// One past the last element that the kernel touches; 0 if that depends on
/// data.
static int64_t getUsedSize(BlockArgument array, ArrayRef<int64_t> shape) {
  if (auto type = cast<MemRefType>(array.getType()); type.hasStaticShape())
    return type.getNumElements();
  int64_t size = 0;
  for (Operation *user : array.getUsers()) {
    std::optional<exec::Access> access = exec::Access::of(user);
    if (!access || access->displacement || access->mask)
      return 0;
    int64_t last = access->offset;
    for (auto [extent, stride] : llvm::zip_equal(shape, access->strides))
      last += std::max<int64_t>(stride, 0) * (extent - 1);
    size = std::max(size, last + 1);
  }
  return size;
}

std::string Parameter::declare(StringRef prefix) const {
  std::string own = (isRestricted ? "__restrict__ " : "") + prefix.str() + name;
  if (kind == Kind::Array)
    return fmt::format("{} (&{})[{}]", type, own, size);
  return fmt::format("{} {}{}", type, kind == Kind::Pointer ? "*" : "", own);
}

SmallVector<Parameter> getParameters(exec::KernelOp kernel,
                                     const exec::KernelStages &stages,
                                     const PointWriter &names) {
  using Kind = Parameter::Kind;
  SmallVector<Parameter> parameters;
  for (BlockArgument array : kernel.getArrays()) {
    bool isWritten = exec::KernelOp::isWritten(array);
    bool mayAlias = llvm::any_of(kernel.getArrays(), [&](BlockArgument other) {
      return isWritten != exec::KernelOp::isWritten(other) &&
             (isWritten ? stages.canOverwrite(other, array)
                        : stages.canOverwrite(array, other));
    });
    std::string type = (isWritten ? "" : "const ") +
                       spellType(getElementTypeOrSelf(array)).str();
    int64_t size = getUsedSize(array, kernel.getShape());
    parameters.push_back({size > 0 ? Kind::Array : Kind::Pointer, type,
                          names.getName(array), size, !mayAlias});
  }
  if (hasChecks(kernel))
    parameters.push_back({Kind::Array, "i32", "status", 1});
  else if (schedule::hasGuardedWrites(kernel))
    parameters.push_back({Kind::Array, "const i32", "status", 1, true});
  for (BlockArgument scalar : kernel.getScalars())
    parameters.push_back({Kind::Scalar, "u64", names.getName(scalar)});
  return parameters;
}

SmallVector<std::string> declareViews(ArrayRef<exec::View> views) {
  SmallVector<std::string> declarations;
  for (const exec::View &view : views) {
    int64_t size = 1;
    for (auto [extent, stride] : llvm::zip(view.type.getShape(), view.strides))
      size += (extent - 1) * stride;
    Parameter array{Parameter::Kind::Array,
                    spellType(view.type.getElementType()).str(),
                    view.name.str(), size};
    declarations.push_back(array.declare());
  }
  return declarations;
}

} // namespace shardwright::cuda
