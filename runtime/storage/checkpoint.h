#ifndef SHARDWRIGHT_RUNTIME_STORAGE_CHECKPOINT_H
#define SHARDWRIGHT_RUNTIME_STORAGE_CHECKPOINT_H

// A checkpoint is a folder. `checkpoint.json` lists the tensors with their
// shardings, and names a generation of parts; the part of each rank is a
// safetensors file with the shards that it owns.
//
// A save writes a new generation beside the old one, replaces `checkpoint.json`
// in one rename, and only then deletes the old parts. So the folder holds a
// whole checkpoint whenever a save is killed.

#include "shardwright/runtime/executor/program.h"
#include "shardwright/runtime/support/json.h"

namespace shardwright::runtime {

/// Saves the persistent tensors and `extra`. It leaves other files in the
/// folder alone. Processes must all see that folder.
Status saveCheckpoint(Program &program, const std::string &folder,
                      const Json &extra);

/// Loads a checkpoint from any mesh, and gives its `extra`. It changes nothing
/// if the checkpoint is damaged, or lacks a tensor.
Result<Json> loadCheckpoint(Program &program, const std::string &folder);

/// Makes the folder, and checks that a checkpoint may be saved in it. Saving
/// does this too, but a long run wants to know at its start.
Status prepareCheckpointFolder(Program &program, const std::string &folder);

bool hasCheckpoint(const std::string &folder);

/// Whether `path` has the place and the name of the index or of a part.
bool isCheckpointFile(const std::string &path, const std::string &folder);

/// Writes a checkpoint's parameters and buffers as `saveWeights` does.
Status joinCheckpoint(const std::string &folder, const std::string &path);

} // namespace shardwright::runtime

#endif // SHARDWRIGHT_RUNTIME_STORAGE_CHECKPOINT_H
