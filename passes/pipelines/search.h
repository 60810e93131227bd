// Finds what a plan leaves open. The planner ranks plans by its forecast, and
// the best are compiled: only their real estimate and memory decide.

#ifndef SHARDWRIGHT_PASSES_PIPELINES_SEARCH_H
#define SHARDWRIGHT_PASSES_PIPELINES_SEARCH_H

#include "shardwright/passes/pipelines/compilation.h"

namespace shardwright {

/// Compiles the model with just what a plan says.
using Compile = llvm::function_ref<mlir::FailureOr<Compilation>(Plan)>;

/// Whether the plan asks for a search, or has several devices and no
/// annotation.
bool wantsSearch(mlir::ModuleOp model, const Plan &plan);

struct Found {
  Compilation compilation;
  report::Search search;
};

/// The fastest program that fits the hardware and keeps the plan's limits.
mlir::FailureOr<Found> search(mlir::ModuleOp model, const Plan &plan,
                              const Target &target, Compile compile);

/// If a stage of `balanced` needs more memory than the plan's `hardware` or
/// budget gives, and another cut of the layers would fit, the fastest such.
std::optional<Compilation> rebalance(mlir::ModuleOp model,
                                     const Compilation &balanced,
                                     const Target &target, Compile compile);

} // namespace shardwright

#endif // SHARDWRIGHT_PASSES_PIPELINES_SEARCH_H
