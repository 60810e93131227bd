#ifndef SHARDWRIGHT_RUNTIME_STORAGE_WEIGHTS_H
#define SHARDWRIGHT_RUNTIME_STORAGE_WEIGHTS_H

#include "shardwright/runtime/executor/program.h"
#include "shardwright/runtime/tensors/safetensors.h"

namespace shardwright::runtime {

/// Sets parameters and buffers from what `TensorFiles::openModel` finds at
/// `path`. Each rank reads only its shard, and keeps one tensor's pages of the
/// files in memory at a time.
///
/// A tensor may be there under any of its names. As Hugging Face does, this
/// lets the names of the program or those of the files have a prefix, such as
/// "transformer.", sees through the wrappers of peft, and knows the older
/// forms that `findPieces` lists. It changes nothing if a tensor does not fit,
/// if the files have different values for the names of one tensor, or if a
/// parameter is neither in the files nor set before.
Status loadWeights(Program &program, const std::string &path);

/// The names of a program's parameters and buffers, by what some files have.
struct WeightsMatch {
  std::vector<std::string> found;
  /// If the files are those of one submodule: the tensors that are not in it.
  std::vector<std::string> outside;
};

/// What `loadWeights` would find. All processes call it together.
Result<WeightsMatch> findWeights(Program &program, const std::string &path);

/// Whether every process holds all parameters and buffers whole.
bool hasWholeWeights(const Program &program);

/// Writes the whole parameters and buffers, under all their names. It does not
/// replace a file if a tensor that is finite there no longer is.
///
/// If `hasWholeWeights`, a process does this alone. Otherwise all call it
/// together, and the first one writes.
Status saveWeights(Program &program, const std::string &path);

/// Fills `target` with the whole of the `index`-th of some tensors.
using WholeReader =
    std::function<Status(size_t index, const HostTensor &target)>;

/// Writes the parameters and buffers among `tensors` as `saveWeights` does.
Status writeWeightsFile(std::span<const Tensor> tensors,
                        const WholeReader &read, const std::string &path);

} // namespace shardwright::runtime

#endif // SHARDWRIGHT_RUNTIME_STORAGE_WEIGHTS_H
