#ifndef SHARDWRIGHT_DIALECTS_NN_SHAPES_H
#define SHARDWRIGHT_DIALECTS_NN_SHAPES_H

// Shape arithmetic that builders, verifiers and expansions share.

#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Value.h"
#include "mlir/IR/ValueRange.h"

#include <optional>

namespace shardwright::nn {

using Shape = llvm::SmallVector<int64_t, 6>;

inline mlir::RankedTensorType getTensorType(mlir::Value value) {
  return llvm::cast<mlir::RankedTensorType>(value.getType());
}
inline llvm::ArrayRef<int64_t> getShape(mlir::Value value) {
  return getTensorType(value).getShape();
}
inline int64_t getRank(mlir::Value value) {
  return getTensorType(value).getRank();
}
inline mlir::Type getElementType(mlir::Value value) {
  return getTensorType(value).getElementType();
}

/// The dimension numbers from `begin` up to `end`.
Shape getDimRange(int64_t begin, int64_t end);

/// `type` with another size for `dim`.
mlir::RankedTensorType resizeDim(mlir::RankedTensorType type, int64_t dim,
                                 int64_t size);

/// `shape` without `dims`.
Shape dropDims(llvm::ArrayRef<int64_t> shape, llvm::ArrayRef<int64_t> dims);

/// NumPy's common shape, if there is one.
std::optional<Shape> broadcastShapes(llvm::ArrayRef<int64_t> lhs,
                                     llvm::ArrayRef<int64_t> rhs);

/// The common shape of `values` with the element type of the first. If there is
/// none, some type that the verifier will refuse.
mlir::RankedTensorType getBroadcastType(mlir::ValueRange values);

/// The three parts of an equation `lhs,rhs->result`.
struct EinsumTerms {
  explicit EinsumTerms(llvm::StringRef equation);

  llvm::StringRef lhs;
  llvm::StringRef rhs;
  llvm::StringRef result;
};

/// Checks the element types of a product of the first two operands.
llvm::LogicalResult verifyProductTypes(mlir::Operation *op);

/// Checks that too, and their shapes and the result's against `equation`. A
/// route's `ids` are one more term, and one letter may then be in a single one.
llvm::LogicalResult
verifyEinsum(mlir::Operation *op, llvm::StringRef equation,
             std::optional<std::pair<llvm::StringRef, mlir::Value>> ids = {});

/// Checks that the result has the common shape of the operands.
llvm::LogicalResult verifyBroadcast(mlir::Operation *op);

/// Checks that `value` has a dimension `dim`.
llvm::LogicalResult verifyDim(mlir::Operation *op, int64_t dim,
                              mlir::Value value);

/// Checks that an einsum has a letter for each of `count` leading dimensions.
llvm::LogicalResult verifyLeadingDims(mlir::Operation *op, int64_t count);

/// Check a value that `name` calls for. A null `value` passes.
llvm::LogicalResult verifyShape(mlir::Operation *op, llvm::StringRef name,
                                mlir::Value value,
                                llvm::ArrayRef<int64_t> expected);
llvm::LogicalResult verifyType(mlir::Operation *op, llvm::StringRef name,
                               mlir::Value value, mlir::Type expected);

/// Checks that `value` is between 0 and 1.
llvm::LogicalResult verifyProbability(mlir::Operation *op, llvm::StringRef name,
                                      double value);

} // namespace shardwright::nn

#endif // SHARDWRIGHT_DIALECTS_NN_SHAPES_H
