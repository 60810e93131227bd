#ifndef SHARDWRIGHT_PASSES_CODEGEN_CUDA_ATTENTION_TILING_H
#define SHARDWRIGHT_PASSES_CODEGEN_CUDA_ATTENTION_TILING_H

#include <cstdint>

namespace shardwright::cuda {

enum class AttentionKernel : uint8_t { Forward, QueryGradient, KeyGradients };

/// What decides the tiles of one of attention's kernels.
struct AttentionShape {
  AttentionKernel kernel;
  int64_t keyColumns, valueColumns;
  /// No mask, no partial tile and no unaligned row. Those take registers of
  /// their own, and so do draws.
  bool isPlain;
  bool draws;
  /// A part of a ring, which holds its place in registers.
  bool isPart;
};

/// The sizes of a kernel's blocks and tiles, with which no register spills.
struct AttentionTiling {
  /// `hasWarpgroups` says that the kernel will run only on sm_90a.
  static AttentionTiling choose(const AttentionShape &shape,
                                bool hasWarpgroups);

  bool usesWarpgroups = false;
  int64_t warps = 4;
  /// How many blocks must find registers on one multiprocessor.
  int64_t residentBlocks = 1;
  /// How many blocks share the columns of a tile's results.
  int64_t parts = 1;
  int64_t keptRows = 64, streamedRows = 64;
  /// The heads' sizes, padded.
  int64_t keyWidth = 0, valueWidth = 0;
  int64_t sharedBytes = 0;
};

} // namespace shardwright::cuda

#endif // SHARDWRIGHT_PASSES_CODEGEN_CUDA_ATTENTION_TILING_H
