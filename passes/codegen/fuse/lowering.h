#ifndef SHARDWRIGHT_PASSES_CODEGEN_FUSE_LOWERING_H
#define SHARDWRIGHT_PASSES_CODEGEN_FUSE_LOWERING_H

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "shardwright/dialects/nn/ops.h"
#include "shardwright/dialects/spmd/ops.h"
#include "shardwright/passes/codegen/fuse/kernel_builder.h"
#include "shardwright/passes/codegen/fuse/passes.h"
#include "shardwright/passes/codegen/fuse/uses.h"

namespace shardwright::fuse {

/// Whether `view` is a view whose offset the runtime can compute.
bool hasLinearOffset(const Expression *view);
/// That offset, as an index.
mlir::Value buildOffset(mlir::OpBuilder &builder, mlir::Location location,
                        const Layout &layout);
/// Whether `expression` is a view of a whole buffer, in that order.
bool fillsInRowMajorOrder(const Expression *expression,
                          llvm::ArrayRef<int64_t> shape);

/// Rewrites a function of core ops, in order, into launches and products.
///
/// Every tensor becomes an expression. Most are never stored: their users
/// evaluate them. One that must be stored becomes a task, and its expression a
/// load. Tasks wait in `groups` until the next barrier.
class Lowering {
public:
  Lowering(mlir::func::FuncOp function, const FusePassOptions &options,
           DraftKernels &drafts)
      : function(function), options(options), drafts(drafts), uses(function),
        builder(function), groups(options.scalarsApart) {}

  mlir::LogicalResult run();

private:
  // Values and memory, in lowering.cc.

  mlir::LogicalResult lowerBlock(mlir::Block &block);
  mlir::LogicalResult lowerOp(mlir::Operation *op);
  void lowerElementwise(mlir::Operation *op);

  const Expression *get(mlir::Value value) const { return values.at(value); }
  /// `value`, broadcast as NumPy does.
  const Expression *get(mlir::Value value, llvm::ArrayRef<int64_t> shape);
  const Expression *getZero(mlir::Value like);
  /// `value` as a view of a buffer, storing it if need be.
  const Expression *getView(mlir::Value value);
  /// Says that `value` is `tensor`.
  void bind(mlir::Value value, mlir::Value tensor);
  /// Says that `value` is `expression`, and stores it now if that pays.
  void define(mlir::Value value, const Expression *expression);

  Destination allocate(mlir::RankedTensorType type,
                       llvm::ArrayRef<int64_t> order);
  /// A further write to the buffer of `view`.
  Destination overwrite(const Expression *view);
  const Expression *store(const Expression *expression,
                          llvm::ArrayRef<int64_t> shape,
                          const Destination &destination, Limit limit = {});
  const Expression *copy(mlir::Value value, llvm::ArrayRef<int64_t> order);
  /// Builds the launches of all tasks so far.
  void flush();

  // Control flow, collectives and scalars, in lower_control.cc.

  mlir::LogicalResult lowerScalar(mlir::Operation *op);
  mlir::LogicalResult lowerSelect(mlir::arith::SelectOp op);
  mlir::LogicalResult lowerIf(mlir::scf::IfOp op);
  mlir::LogicalResult lowerFor(mlir::scf::ForOp op);
  mlir::LogicalResult lowerRegions(mlir::Operation *op);
  mlir::LogicalResult lowerCollective(mlir::Operation *op);
  /// Row-major tensors with the values' types, ready before the current op.
  llvm::SmallVector<mlir::Value> getTensors(mlir::ValueRange values);

  // In lower_calls.cc.

  mlir::LogicalResult lowerCall(nn::KernelCallOp op);

  // In lower_attention.cc.

  mlir::LogicalResult lowerAttention(nn::KernelCallOp op);
  /// The order that the users of `value` like, with its last dimension last.
  Order getOrderWithAdjacentColumns(mlir::Value value) const;

  // In lower_cache_attention.cc.

  mlir::LogicalResult lowerCacheAttention(nn::KernelCallOp op);

  // In lower_windows.cc.

  void lower(nn::WindowsOp op);
  mlir::LogicalResult lowerConvolution(nn::KernelCallOp op);

  // Rows whose number comes from data, in lower_runs.cc.

  /// Which rows of `value` a task must write.
  Limit getLimit(mlir::Value value) const;
  /// Later users in the same block share the copy.
  const Expression *keepRowMajorCopy(mlir::Value value);
  /// As `lowerProduct`.
  bool lowerGroupedProduct(mlir::Operation *op, mlir::Value addend,
                           mlir::Value sum);
  void lower(spmd::RaggedAllToAllOp op);

  // Data movement, in lower_layout.cc.

  void lowerConstant(mlir::Value result, mlir::DenseElementsAttr elements);
  void lower(nn::IotaOp op);
  void lower(nn::ReshapeOp op);
  void lower(nn::PadOp op);
  void lower(nn::ConcatOp op);
  void lower(nn::DynamicUpdateOp op);
  void lowerView(mlir::Operation *op, ExpressionPool::LayoutMap map);
  const Expression *isInRange(const Expression *index, int64_t size);

  /// The part of a concatenation that `value` alone goes to, through views.
  struct Piece {
    mlir::OpOperand *operand;
    Layout layout;
  };
  std::optional<Piece> findPiece(mlir::Value value);
  Layout getPieceLayout(mlir::OpOperand &operand);
  /// Where to write the piece, so that its concatenation need not copy it.
  Destination claim(const Piece &piece);

  // Reductions, scans, gathers and scatters, in lower_reductions.cc.

  mlir::LogicalResult lower(nn::ReduceOp op);
  void lowerScan(mlir::Operation *op, int64_t dim, exec::Combiner combiner);
  void lower(nn::ScatterOp op);
  void lower(nn::ScatterReduceOp op);
  /// Combines the updates of `op`, a scatter, into `table`, and gives the
  /// outcome in the type of its result.
  const Expression *accumulate(mlir::Operation *op, mlir::Value updates,
                               const Destination &table,
                               exec::Combiner combiner);
  void lowerGather(mlir::Operation *op);
  bool lowerScatter(mlir::Operation *op, mlir::Value addend, mlir::Value sum);
  /// Reduces the dimensions of `shape` after those of `type`.
  const Expression *reduce(const Expression *input, Shape shape,
                           mlir::RankedTensorType type, exec::Combiner combiner,
                           Limit limit = {});
  /// The same for a sum, in two kernels: the first goes through the result's
  /// dimensions innermost, `band` times for each partial sum.
  const Expression *sumInBands(const Expression *input, const Shape &shape,
                               mlir::RankedTensorType type, int64_t band);

  // Products and their epilogues, in lower_products.cc.

  /// Whether the op, a product or a scatter, has an `nn.add` as its only user.
  /// It is then lowered together with that, so that it can add as it writes.
  bool waitsForSum(mlir::Operation *op) const;
  /// Lowers the waiting operands of `op`; true if that also computed `op`.
  bool lowerIntoSum(nn::AddOp op);
  /// Defines `sum` as the op's result plus `addend`, or else returns false and
  /// defines the result alone. Both may be null.
  bool lowerProduct(nn::EinsumOp op, mlir::Value addend, mlir::Value sum);
  /// The GELU that the product which gives `result` should apply, or null.
  nn::GeluOp findEpilogue(mlir::Value result) const;
  void lowerProductAsReduction(nn::EinsumOp op);
  /// Whether `value` is all of a buffer, in some order.
  bool fillsBuffer(mlir::Value value) const;
  /// Whether `value` fills a buffer that the current op may as well overwrite.
  /// This is a guess: the schedule makes a copy where it is wrong.
  bool isDisposable(mlir::Value value) const;

  mlir::func::FuncOp function;
  const FusePassOptions &options;
  DraftKernels &drafts;
  Uses uses;
  mlir::OpBuilder builder;
  /// The op being lowered.
  mlir::Operation *current = nullptr;

  ExpressionPool pool;
  KernelGroups groups;
  llvm::DenseMap<mlir::Value, const Expression *> values;
  /// The latest state of the buffers of concatenations, and their pieces that
  /// are written already.
  llvm::DenseMap<mlir::Operation *, Buffer *> concatenations;
  llvm::DenseSet<mlir::OpOperand *> claimed;
  /// For each concatenation, where its operands start.
  llvm::DenseMap<mlir::Operation *, std::vector<int64_t>> pieceStarts;
  /// For two buffers of counts, the last ragged exchange that read them.
  llvm::DenseMap<std::pair<Buffer *, Buffer *>, spmd::RaggedAllToAllOp> readers;
  /// To be erased, last first.
  std::vector<mlir::Operation *> replaced;
};

} // namespace shardwright::fuse

#endif
