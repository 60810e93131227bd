#ifndef SHARDWRIGHT_PASSES_CODEGEN_FUSE_BUILTINS_H
#define SHARDWRIGHT_PASSES_CODEGEN_FUSE_BUILTINS_H

// Launches of the kernels that a target writes itself.

#include "shardwright/passes/codegen/fuse/kernel_groups.h"

namespace shardwright::fuse {

/// A tensor that a kernel sees, under the name that the kernel has for it.
struct NamedView {
  llvm::StringRef name;
  mlir::RankedTensorType type;
  Destination place;
};

/// The numbers that tell a kernel where its shard lies in the whole op.
struct Place {
  llvm::SmallVector<mlir::Value> scalars;
  mlir::DictionaryAttr given;
};

/// Also gives the buffers of `written` their values.
void buildBuiltin(mlir::OpBuilder &builder, mlir::Location location,
                  llvm::StringRef kind, const Place &place,
                  llvm::ArrayRef<NamedView> read,
                  llvm::ArrayRef<NamedView> written);

bool hasAdjacentColumns(const Layout &layout, mlir::Value value);

} // namespace shardwright::fuse

#endif
