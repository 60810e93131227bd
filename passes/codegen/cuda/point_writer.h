#ifndef SHARDWRIGHT_PASSES_CODEGEN_CUDA_POINT_WRITER_H
#define SHARDWRIGHT_PASSES_CODEGEN_CUDA_POINT_WRITER_H

#include "shardwright/passes/codegen/bundle/target.h"
#include "shardwright/passes/codegen/cuda/code_writer.h"
#include "shardwright/passes/codegen/cuda/thread_plan.h"

namespace shardwright::cuda {

/// What the code around a point has established.
struct Point {
  /// Whether the thread has a point at all; empty if it always does. Nothing is
  /// written without one, and no load that varies in `liveDimensions` is done.
  std::string live;
  uint64_t liveDimensions = 0;
  /// Holds in one of the threads that share the point, which does its writes.
  std::string leader;
  /// The dimensions whose coordinates are declared.
  uint64_t dimensions = 0;
};

/// Writes a kernel's ops for one point or packet. It expects the coordinates in
/// `i0`, `i1`, ...; for partial packets, the lanes that exist in `begin` and
/// `end`; and for a reduction or scan, its accumulator under `getName`.
///
/// What is the same in all lanes comes first, then the loads of packets, a loop
/// over the lanes, and the stores of packets.
class PointWriter {
public:
  PointWriter(exec::KernelOp kernel, const exec::KernelStages &stages,
              const ThreadPlan &plan, runtime::Bundle &bundle, CodeWriter &out);

  /// `ops` are in the order of the body.
  void write(llvm::ArrayRef<mlir::Operation *> ops, const Point &point);

  /// Declares an array that holds the op's result beyond the point: in each
  /// lane, and if `eachTurn`, in each `turn` of the thread.
  void keep(mlir::Operation *op, bool eachTurn);

  /// A band's sums are in registers, for each `turn`, while its rows are done.
  void declareSums(exec::SumRowsOp op);
  void storeSums(exec::SumRowsOp op, const Point &point);

  /// Says that `element` has what `load` would read, in lane `k`.
  void redirect(mlir::Operation *load, std::string element) {
    redirected[load] = std::move(element);
  }

  /// The variable that belongs to a value or argument.
  std::string getName(mlir::Value value) const { return names.lookup(value); }
  /// The expression for a value at the present point and lane.
  std::string spell(mlir::Value value) const { return uses.lookup(value); }

  /// `offset + strides . point`, in 64 bits if 32 are not enough.
  std::string spellLinear(llvm::ArrayRef<int64_t> strides, int64_t offset,
                          bool inLane = false) const;

  bool variesInLanes(mlir::Operation *op) const;

private:
  bool movesPacket(mlir::Operation *op) const;
  /// Whether an integer can be spelled in its only user, which keeps a round of
  /// Philox to a few lines.
  bool canInline(mlir::Operation *op) const;
  std::string spellIndex(const exec::Access &access, bool inLane) const;
  std::string spellCondition(mlir::Operation *op, const Point &point,
                             bool inLane) const;
  std::string spellLoad(mlir::Operation *op, const Point &point) const;

  /// If `value` counts up through each aligned run of `run` lanes, from a
  /// multiple of `run`: its value in the first lane of the present run.
  std::optional<std::string> spellRunStart(mlir::Value value, int64_t run,
                                           unsigned stage) const;
  /// The operand of a right shift. Where the shift drops what tells the lanes
  /// of a run apart, they all get one expression. That lets NVRTC see that four
  /// lanes need only one evaluation of Philox.
  std::string spellShifted(mlir::Operation *shift) const;

  std::string spellPacketType(mlir::Operation *op) const;
  std::string spellPacketCall(mlir::Operation *op, const char *function,
                              const std::string &packet) const;

  void writeScalar(mlir::Operation *op, const Point &point, bool inLane);
  void writeEffect(mlir::Operation *op, const Point &point, bool inLane);
  void declarePacket(mlir::Operation *op, const Point &point);
  void define(mlir::Value value, const std::string &expression);

  const exec::KernelStages &stages;
  const ThreadPlan &plan;
  /// Gets the messages of checks.
  runtime::Bundle &bundle;
  CodeWriter &out;
  llvm::DenseMap<mlir::Value, std::string> names;
  llvm::DenseMap<mlir::Value, std::string> uses;
  llvm::DenseMap<mlir::Operation *, std::string> packetNames;
  llvm::DenseMap<mlir::Operation *, std::string> redirected;
  llvm::DenseSet<mlir::Value> kept;
};

} // namespace shardwright::cuda

#endif // SHARDWRIGHT_PASSES_CODEGEN_CUDA_POINT_WRITER_H
