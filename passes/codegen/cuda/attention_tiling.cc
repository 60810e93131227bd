#include "shardwright/passes/codegen/cuda/attention_tiling.h"

#include "llvm/Support/MathExtras.h"

#include <algorithm>

namespace shardwright::cuda {
namespace {

/// Within the 99 KiB of shared memory that every GPU from sm_80 on gives a
/// block. With heads of up to 128, two blocks fit on one of an A100's
/// multiprocessors.
AttentionTiling chooseForWarps(const AttentionShape &shape, int64_t widest) {
  AttentionTiling tiling;
  if (shape.kernel == AttentionKernel::Forward) {
    if (widest <= 64 && shape.isPlain)
      tiling.keptRows = 128;
    if (widest > 64 || (tiling.keptRows == 128 && shape.draws))
      tiling.streamedRows = 32;
    return tiling;
  }
  tiling.streamedRows = widest <= 64 ? 64 : widest <= 128 ? 32 : 16;
  if (shape.kernel == AttentionKernel::KeyGradients) {
    tiling.parts = widest > 128 ? 2 : 1;
    if (!shape.isPlain || (shape.draws && widest > 64))
      tiling.streamedRows = std::max<int64_t>(tiling.streamedRows / 2, 16);
  }
  return tiling;
}

AttentionTiling chooseForWarpgroups(const AttentionShape &shape,
                                    int64_t widest) {
  AttentionTiling tiling{.usesWarpgroups = true};
  if (shape.kernel == AttentionKernel::Forward && widest <= 64) {
    tiling.warps = 8;
    tiling.residentBlocks = 2;
  }
  if (shape.kernel == AttentionKernel::KeyGradients && widest > 64 &&
      (shape.draws || !shape.isPlain || shape.isPart))
    tiling.streamedRows = 32;
  tiling.keptRows = 16 * tiling.warps;
  return tiling;
}

} // namespace

AttentionTiling AttentionTiling::choose(const AttentionShape &shape,
                                        bool hasWarpgroups) {
  int64_t widest = std::max(shape.keyColumns, shape.valueColumns);
  // A warpgroup's results for wider heads do not fit in the registers.
  AttentionTiling tiling = hasWarpgroups && widest <= 128
                               ? chooseForWarpgroups(shape, widest)
                               : chooseForWarps(shape, widest);
  int64_t unit = (tiling.usesWarpgroups ? 64 : 16) * tiling.parts;
  tiling.keyWidth = llvm::divideCeilSigned(shape.keyColumns, unit) * unit;
  tiling.valueWidth = llvm::divideCeilSigned(shape.valueColumns, unit) * unit;

  // As attention.cuh and tiles.cuh lay it out.
  int64_t spare = tiling.usesWarpgroups ? 0 : 16;
  int64_t keyRow = 2 * tiling.keyWidth + spare;
  int64_t valueRow = 2 * tiling.valueWidth + spare;
  int64_t keptRow =
      keyRow + (shape.kernel == AttentionKernel::Forward ? 0 : valueRow);
  int64_t statistics = shape.kernel == AttentionKernel::KeyGradients ? 16 : 0;
  tiling.sharedBytes =
      tiling.keptRows * keptRow +
      2 * tiling.streamedRows * (keyRow + valueRow + statistics);
  return tiling;
}

} // namespace shardwright::cuda
