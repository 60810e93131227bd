#ifndef SHARDWRIGHT_PASSES_REPORT_MEMORY_H
#define SHARDWRIGHT_PASSES_REPORT_MEMORY_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

#include <vector>

namespace shardwright::report {

struct MemorySample {
  mlir::Location location;
  int64_t bytes = 0;
};

/// For each op of a scheduled function that uses a buffer, the bytes of the
/// temporaries that are alive there. A loop's body is sampled once.
std::vector<MemorySample> sampleMemory(mlir::func::FuncOp scheduled);

} // namespace shardwright::report

#endif // SHARDWRIGHT_PASSES_REPORT_MEMORY_H
