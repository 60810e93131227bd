#include "shardwright/runtime/tools/output_paths.h"

#include "shardwright/runtime/storage/checkpoint.h"
#include "shardwright/runtime/support/error.h"
#include "shardwright/runtime/tensors/safetensors.h"

#include <filesystem>

namespace shardwright::runtime {
namespace {

struct NamedFile {
  std::string_view flag;
  std::string path;
};

/// `others` are the files that `output` must leave alone.
Status checkApart(const NamedFile &output, std::span<const NamedFile> others,
                  const RunOptions &options) {
  for (const NamedFile &other : others)
    if (isWithin(output.path, other.path) && isWithin(other.path, output.path))
      return error("{} and {} name the same file, '{}'", output.flag,
                   other.flag, other.path);
  if (!options.join && isWithin(output.path, options.path))
    return error("{} would write '{}' into the bundle", output.flag,
                 output.path);
  if (isCheckpointFile(output.path, options.checkpoint))
    return error("{} names a file of the checkpoint, '{}'", output.flag,
                 output.path);
  return {};
}

} // namespace

Status checkOutputPaths(const RunOptions &options) {
  const std::vector<NamedFile> outputs = {
      {"-o", options.output},
      {"--save-weights", options.saveWeights},
      {"--log", options.log},
      {"--trace", options.program.tracePath},
      {"--collective-log", options.program.collectiveLogPath}};
  Result<TensorFiles> opened = TensorFiles::openModel(options.weights);
  std::vector<std::string> weights =
      opened.ok() ? opened->paths() : std::vector{options.weights};

  for (auto output = outputs.begin(); output != outputs.end(); ++output) {
    std::vector<NamedFile> others(output + 1, outputs.end());
    others.push_back({"--inputs", options.inputs});
    others.push_back({"--tokens", options.tokens});
    // Weights in one file may be updated in place.
    if (output->flag != "--save-weights" || weights.size() > 1)
      for (const std::string &path : weights)
        others.push_back({"--weights", path});
    if (std::error_code code; !std::filesystem::is_other(output->path, code))
      SW_TRY(checkApart(*output, others, options));
  }
  for (const std::string &path :
       {options.output, options.saveWeights, options.program.tracePath})
    if (!path.empty())
      SW_TRY(OutputFile::create(path).status());
  return {};
}

} // namespace shardwright::runtime
