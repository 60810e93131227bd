// What the checker does for an op that has a reference body and kernels.

#ifndef SHARDWRIGHT_CHECK_RULES_CUSTOM_OPS_H
#define SHARDWRIGHT_CHECK_RULES_CUSTOM_OPS_H

#include "shardwright/check/program.h"
#include "shardwright/rules/rule_file.h"

namespace shardwright::check {

/// A module that applies the op in each signature that the public functions of
/// its body file have. `body` is the rule file's line that names that file.
/// Null after an error.
mlir::OwningOpRef<mlir::ModuleOp> writeBodySamples(llvm::StringRef opName,
                                                   const spmd::NamedRule &body);

/// The op's name, or that of the user's op which it stands for.
llvm::StringRef getUserName(mlir::Operation *op);

/// Whether a rule file or the op itself gives it a body.
bool hasBody(mlir::Operation *op);

/// Whether a rule file or the op itself names an author's kernel: any, or one
/// of the op's gradient for the engine.
bool hasKernels(mlir::Operation *op);
bool hasGradientKernel(mlir::Operation *op, Engine engine);

/// Takes the gradients of a weighted sum of the model's results: as the model
/// is annotated on the engine, and on one device with the interpreter.
/// Describes a difference, if there is one. `names` are the arguments' in that
/// text.
mlir::FailureOr<std::optional<std::string>>
compareGradients(mlir::ModuleOp model, llvm::ArrayRef<llvm::StringRef> names,
                 const Tensors &inputs, Engine engine);

} // namespace shardwright::check

#endif // SHARDWRIGHT_CHECK_RULES_CUSTOM_OPS_H
