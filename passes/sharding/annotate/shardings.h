#ifndef SHARDWRIGHT_PASSES_SHARDING_ANNOTATE_SHARDINGS_H
#define SHARDWRIGHT_PASSES_SHARDING_ANNOTATE_SHARDINGS_H

#include "shardwright/dialects/spmd/mesh.h"
#include "shardwright/passes/common/tensors.h"
#include "shardwright/passes/plan/plan.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace shardwright {

using Annotations = llvm::SmallVector<const Plan::Annotation *, 1>;

/// Gradients, optimizer state and updates are split like their parameter.
bool isAnnotatable(const NamedTensor &tensor);

/// Whether `annotation` matches one of `tensors` that can be annotated, and has
/// as many entries as that has dimensions.
bool fitsAny(const Plan::Annotation &annotation,
             llvm::ArrayRef<NamedTensor> tensors);

/// What some annotations, all of which match `tensor`, say of it together.
mlir::FailureOr<spmd::ShardingAttr>
buildSharding(const NamedTensor &tensor, const Annotations &annotations,
              const spmd::Mesh &mesh);

/// Gives the arguments and results that `annotations` name their shardings.
mlir::LogicalResult applyAnnotations(mlir::func::FuncOp function,
                                     const spmd::Mesh &mesh,
                                     const Annotations &annotations);

/// Checks that the mesh has `axis`. An error begins with `subject`.
mlir::LogicalResult verifyAxis(const spmd::Mesh &mesh, const Word &axis,
                               const llvm::Twine &subject);

} // namespace shardwright

#endif // SHARDWRIGHT_PASSES_SHARDING_ANNOTATE_SHARDINGS_H
