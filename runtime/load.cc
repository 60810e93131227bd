#include "shardwright/runtime/load.h"

#include "shardwright/runtime/cpu/backend.h"
#include "shardwright/runtime/cuda/backend.h"

namespace shardwright::runtime {

Result<std::unique_ptr<Program>> loadProgram(const std::string &folder,
                                             const ProgramOptions &options,
                                             Program *state) {
  SW_TRY_ASSIGN(Bundle bundle, readBundle(folder));
  Backend backend =
      bundle.manifest.target == Target::Cuda ? createCudaRanks : createCpuRanks;
  return Program::load(bundle, backend, options, state);
}

} // namespace shardwright::runtime
