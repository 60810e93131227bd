#ifndef SHARDWRIGHT_TESTS_SIMULATED_CUDA_MODULE_H
#define SHARDWRIGHT_TESTS_SIMULATED_CUDA_MODULE_H

#include "shardwright/tests/simulated_cuda/context.h"
#include "shardwright/tests/simulated_cuda/kernel_abi.h"

#include <map>
#include <string>

namespace shardwright::simulator {

struct Function {
  std::string name;
  Context *context;
  const KernelEntry *entry;
  ModuleEntry *module;
  /// From `__launch_bounds__`, or the hardware's limit.
  unsigned maxThreads;
  /// Whether its file says that it may leave rows unwritten, which other
  /// kernels may then read as long as no result depends on them.
  bool skipsRows;
  unsigned maxDynamicSharedBytes = 48 << 10;
};

/// What the simulated NVRTC gives in place of a cubin or PTX: the target, and
/// the source itself. `architecture` is such as "80" or "90a".
std::string makeImage(bool isPtx, std::string_view architecture,
                      const std::string &source);

/// The kernels of one image, compiled for the host with every memory access
/// instrumented. Compilations are cached on disk by their text.
class Module {
public:
  /// Fails if the image would not run on the simulated compute capability.
  Module(Context &context, const char *image);

  Function &function(const std::string &name);

private:
  std::map<std::string, Function> functions;
};

} // namespace shardwright::simulator

#endif // SHARDWRIGHT_TESTS_SIMULATED_CUDA_MODULE_H
