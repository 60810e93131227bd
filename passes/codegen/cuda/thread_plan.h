#ifndef SHARDWRIGHT_PASSES_CODEGEN_CUDA_THREAD_PLAN_H
#define SHARDWRIGHT_PASSES_CODEGEN_CUDA_THREAD_PLAN_H

#include "shardwright/passes/codegen/cuda/packets.h"

namespace shardwright::cuda {

constexpr int64_t kWarpSize = 32;
/// Of kernels that have no reason for another.
constexpr int64_t kBlockSize = 256;

/// Which threads take which points of a kernel. The grid and the block have one
/// dimension, x, which is the only one that goes beyond 65,535.
///
/// A *task* is a row or, if packets run along a row dimension, a packet of
/// rows. In a kernel with `exec.sum_rows` it is a band of rows, which are done
/// in turn. A *group* of threads does one task, and its *members* take turns at
/// the task's *steps*: its columns, or its packets of columns.
struct ThreadPlan {
  enum class Kind : uint8_t {
    /// A thread does a task alone: any map, and rows that are short or that
    /// must go in order.
    Thread,
    /// A group is adjacent threads, which read adjacent columns: part of a
    /// warp, a warp, or the block.
    Row,
    /// Rows are adjacent in memory, as for the gradient of a bias. Adjacent
    /// threads take adjacent tasks, and a group is a column of the block.
    Column,
    /// A scatter-add whose rows agree on where each column goes, as for the
    /// gradient of an embedding. Destinations are hashed into buckets. A warp
    /// owns one bucket of 32 tasks and adds its columns in order, so the result
    /// is deterministic without atomics.
    Buckets,
    /// A map that reads along another dimension than it writes. A block takes a
    /// tile of the two, and turns what it reads in shared memory.
    Tile
  };

  static ThreadPlan choose(exec::KernelOp kernel,
                           const exec::KernelStages &stages);

  bool packsRows() const {
    return packets.dimension >= 0 &&
           static_cast<size_t>(packets.dimension) < rowRank;
  }
  int64_t getTurns() const;
  int64_t getBlockSize() const { return tasksPerBlock * groupSize; }
  /// Whether reductions go through shared memory, and so all threads of the
  /// block meet at barriers.
  bool hasBarriers() const {
    return kind == Kind::Tile || (kind == Kind::Row && groupSize > kWarpSize) ||
           (kind == Kind::Column && getBlockSize() > kWarpSize);
  }

  Kind kind = Kind::Thread;
  Packets packets;
  size_t rowRank = 0;

  /// What tasks and steps count in each dimension. It is the size, except in
  /// the dimension of the packets, which varies fastest. There it is their
  /// count, rounded up to whole blocks for Column and Buckets. Tile rounds up
  /// both of its dimensions.
  llvm::SmallVector<int64_t> extents;
  int64_t tasks = 1;
  int64_t steps = 1;
  /// The row dimensions that count the rows of a band, and how many that is.
  uint64_t bandDimensions = 0;
  int64_t bandRows = 1;

  int64_t groupSize = 1;
  int64_t tasksPerBlock = 1;
  int64_t buckets = 1;
  int64_t blocks = 1;

  /// For Tile: the dimension that is adjacent in `turnedLoads`. A tile has a
  /// warp's size in it, and `getTileWidth` points in that of the packets.
  int turnedDimension = -1;
  llvm::SmallVector<exec::LoadOp, 2> turnedLoads;
  int64_t getTileWidth() const {
    return tasksPerBlock / kWarpSize * packets.lanes;
  }
  /// The shared memory for one load. Each row has a spare element, so that a
  /// column lies in different banks.
  int64_t getTileBytes(exec::LoadOp load) const {
    return getTileWidth() * (kWarpSize + 1) *
           exec::getElementBytes(load.getType());
  }

  /// Whether what later stages need of a row stays in registers, so that each
  /// input is read once. Otherwise each stage computes it again.
  bool keepsValues = false;
};

/// Whether a stage after the one that computes `op` at each column needs it.
bool isUsedByLaterStage(mlir::Operation *op, const exec::KernelStages &stages);

} // namespace shardwright::cuda

#endif // SHARDWRIGHT_PASSES_CODEGEN_CUDA_THREAD_PLAN_H
