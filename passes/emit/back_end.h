#ifndef SHARDWRIGHT_PASSES_EMIT_BACK_END_H
#define SHARDWRIGHT_PASSES_EMIT_BACK_END_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/PassManager.h"
#include "shardwright/passes/emit/target.h"

namespace shardwright {

/// Adds the passes that take a module from the core ops to a scheduled program.
void buildBackEndPipeline(mlir::OpPassManager &passes,
                          const TargetTraits &traits);

/// The bytes that a scheduled program needs beyond its arguments and results,
/// on the stage that needs most.
int64_t getTemporaryBytes(mlir::ModuleOp scheduled);

/// The part of `buildBundle` that generates no code.
mlir::LogicalResult describeProgram(mlir::ModuleOp scheduled,
                                    runtime::Bundle &bundle);

/// Generates the code of a scheduled program, and describes the program in a
/// manifest. `runtime::writeBundle` writes the outcome.
mlir::LogicalResult buildBundle(mlir::ModuleOp scheduled, const Target &target,
                                runtime::Bundle &bundle);

} // namespace shardwright

#endif
