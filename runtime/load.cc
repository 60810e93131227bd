#include "shardwright/runtime/load.h"

#include "shardwright/runtime/cpu/backend.h"

namespace shardwright::runtime {

Result<std::unique_ptr<Program>> loadProgram(const std::string &folder,
                                             const ProgramOptions &options,
                                             Program *state) {
  SW_TRY_ASSIGN(Bundle bundle, readBundle(folder));
  if (bundle.manifest.target != Target::Cpu)
    return Status::failure("this runtime has no CUDA back end");
  return Program::load(bundle, createCpuRanks, options, state);
}

} // namespace shardwright::runtime
