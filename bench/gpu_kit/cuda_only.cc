// Takes the place of runtime/load.cc, so that the linker leaves out the CPU
// back end: oneDNN alone is larger than the kit may be.

#include "shardwright/runtime/cuda/backend.h"
#include "shardwright/runtime/load.h"

namespace shardwright::runtime {

Result<std::unique_ptr<Program>> loadProgram(const std::string &folder,
                                             const ProgramOptions &options,
                                             Program *state) {
  SW_TRY_ASSIGN(Bundle bundle, readBundle(folder));
  return Program::load(bundle, createCudaRanks, options, state);
}

} // namespace shardwright::runtime
