#ifndef SHARDWRIGHT_RUNTIME_BUNDLE_MANIFEST_H
#define SHARDWRIGHT_RUNTIME_BUNDLE_MANIFEST_H

#include "shardwright/runtime/bundle/convolution.h"
#include "shardwright/runtime/bundle/grouped_product.h"
#include "shardwright/runtime/bundle/schedule.h"
#include "shardwright/runtime/bundle/signature.h"

namespace shardwright::runtime {

enum class Target : uint8_t { Cpu, Cuda };

inline std::string_view toString(Target target) {
  return target == Target::Cpu ? "cpu" : "cuda";
}

/// Machine code in a file of the bundle.
struct Binary {
  /// "sm_90" for a cubin, "compute_90" for PTX; for the CPU, "x86_64" or
  /// "aarch64", and the file is a shared object.
  std::string architecture;
  std::string file;
};

/// Kernels that are compiled and loaded together.
struct Module {
  /// The file with their readable source, if there is one.
  std::string source;
  /// Alternatives, of which the device picks one.
  std::vector<Binary> binaries;
};

/// A CPU kernel does the work items [begin, end). The runtime splits the items
/// among threads in any way, and results must not depend on the split.
using CpuKernel = void (*)(void *const *buffers, const int64_t *scalars,
                           int64_t begin, int64_t end);

/// A CUDA kernel's parameters are its buffers, as pointers, and then its
/// scalars, as int64_t.
struct Kernel {
  std::string symbol;
  int64_t module = 0;

  /// CPU: the number of work items, and the fewest that are worth a thread.
  int64_t workItems = 1;
  int64_t grain = 1;

  /// CUDA: the launch configuration.
  std::array<int64_t, 3> grid = {1, 1, 1};
  std::array<int64_t, 3> block = {1, 1, 1};
  int64_t sharedBytes = 0;

  /// CPU: if one is set, the kernel is in no module, and the runtime does that.
  std::optional<Convolution> convolution;
  std::optional<GroupedProduct> groupedProduct;
};

/// What the ranks at one position of the stage axis run.
struct Stage {
  int64_t arenaBytes = 0;
  std::vector<Step> schedule;
};

/// One program for all ranks, or one for each stage. Nothing else in it grows
/// with their number.
struct Manifest {
  Target target = Target::Cpu;
  /// What the CPU kernels use, by LLVM's names: "avx2", "fma", "avx512f".
  std::vector<std::string> cpuFeatures;
  Mesh mesh;
  /// A call takes the inputs, and gives the results, in this order. Names are
  /// unique among the results, and among the other tensors.
  std::vector<Tensor> tensors;
  int64_t arenaBytes = 0;
  std::vector<Module> modules;
  std::vector<Kernel> kernels;
  /// The message of each check that a kernel reports in the status word.
  std::vector<std::string> checks;
  int64_t eventCount = 0;
  std::vector<Step> schedule;
  /// Either none, or one for each position of `stageAxis`. They then take the
  /// place of `arenaBytes` and `schedule`.
  std::vector<Stage> stages;
  AxisRef stageAxis;

  int64_t arenaBytesOf(int64_t rank) const {
    return stages.empty() ? arenaBytes
                          : stages[stageAxis.coordinate(rank)].arenaBytes;
  }
  const std::vector<Step> &scheduleOf(int64_t rank) const {
    return stages.empty() ? schedule
                          : stages[stageAxis.coordinate(rank)].schedule;
  }
};

/// The file behind Space::Constants.
constexpr const char *kConstantsFile = "constants.bin";
/// For the user. The runtime does not read it.
constexpr const char *kReportFile = "report.json";

} // namespace shardwright::runtime

#endif // SHARDWRIGHT_RUNTIME_BUNDLE_MANIFEST_H
