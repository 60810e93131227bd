// What this machine's CPU can do. The rates must be those of the runtime's own
// products, which the compiler does not link, so `spmd-run --measure` takes
// them in a process of its own.

#ifndef SHARDWRIGHT_PASSES_PIPELINES_MACHINE_H
#define SHARDWRIGHT_PASSES_PIPELINES_MACHINE_H

#include "mlir/IR/MLIRContext.h"

namespace shardwright {

struct Machine {
  /// Of one core, per second.
  struct Rates {
    double f32Flops = 0, bf16Flops = 0;
    double memoryBandwidth = 0, cacheBandwidth = 0;
  };

  /// With the other cores idle, and with all at the same work.
  Rates alone, together;
  /// Those that this process may use, and the threads that it would start.
  int64_t cores = 1, poolThreads = 1;
  double memoryBytes = 0, cacheBytes = 0;
};

/// Measures only if the user's cache folder has no rates for this machine, and
/// tells the `InputObserver` of that file. If measuring fails, it warns and
/// gives a typical server's rates.
Machine describeMachine(mlir::MLIRContext *context);

} // namespace shardwright

#endif // SHARDWRIGHT_PASSES_PIPELINES_MACHINE_H
