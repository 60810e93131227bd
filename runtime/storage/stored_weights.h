#ifndef SHARDWRIGHT_RUNTIME_STORAGE_STORED_WEIGHTS_H
#define SHARDWRIGHT_RUNTIME_STORAGE_STORED_WEIGHTS_H

// The forms that a weight takes in Hugging Face's checkpoints.

#include "shardwright/runtime/tensors/safetensors.h"

namespace shardwright::runtime {

/// The whole of a weight, or several boxes that make it up.
using Pieces = std::vector<HostTensor>;

/// What the files have for the weight `name` of that `shape`, if anything. It
/// may be there under an older name. If it is a stack of experts' matrices,
/// they may be there one by one, and a fused matrix in two halves:
///
///   experts.gate_up_proj [E, 2 I, H]    experts.0.gate_proj.weight [I, H]
///                                       experts.0.up_proj.weight [I, H]
///                                       experts.1.gate_proj.weight ...
///
/// It fails if only some of those are there, or if they do not fit `shape`.
Result<Pieces> findPieces(const TensorFiles &files, const std::string &name,
                          const Shape &shape);

} // namespace shardwright::runtime

#endif // SHARDWRIGHT_RUNTIME_STORAGE_STORED_WEIGHTS_H
