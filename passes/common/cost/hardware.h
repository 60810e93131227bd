// How long work takes on a kind of cluster. The report's estimate and the
// search for a plan both price their work here.

#ifndef SHARDWRIGHT_PASSES_COMMON_COST_HARDWARE_H
#define SHARDWRIGHT_PASSES_COMMON_COST_HARDWARE_H

#include "shardwright/passes/common/cost/work.h"

#include <string>

namespace shardwright::spmd {

/// One call of `batch` products of an m x k and a k x n matrix.
struct ProductWork {
  enum class Operands : uint8_t { F32, Tf32, Half };

  double batch = 1, m = 1, n = 1, k = 1;
  Operands operands = Operands::F32;
};

/// `size` ranks that lie `stride` apart. A group is the product of such runs.
struct RankRun {
  int64_t stride = 1;
  int64_t size = 1;
};

/// Rates are one device's, in bytes or operations per second.
struct Hardware {
  struct Link {
    double bandwidth = 0;
    double latency = 0;
  };

  std::string name;
  /// What a program may use of a device's memory.
  double memoryBytes = 0;
  double f32Flops = 0, tf32Flops = 0, halfFlops = 0;
  double memoryBandwidth = 0;
  double launchSeconds = 0;
  /// So many consecutive ranks share a machine.
  int64_t nodeSize = 1;
  Link withinNode, acrossNodes;
  /// Whether collectives can run beside computation.
  bool overlaps = false;

  /// Each of these includes its launch.
  double getProductSeconds(const ProductWork &product) const;
  /// Of a fused attention whose products, as the report counts them, come to
  /// `flops`.
  double getAttentionSeconds(double flops,
                             ProductWork::Operands operands) const;
  /// Of a kernel that reads and writes `bytes` in all.
  double getKernelSeconds(double bytes) const;
  /// Of a collective in which each device sends `bytesSent`, by the ring model.
  /// A message between stages is a `Permute`.
  double getCollectiveSeconds(LayoutChange kind, llvm::ArrayRef<RankRun> group,
                              double bytesSent) const;
};

/// "a100", "h100" or "h200".
std::optional<Hardware> findPreset(llvm::StringRef name);

} // namespace shardwright::spmd

#endif // SHARDWRIGHT_PASSES_COMMON_COST_HARDWARE_H
