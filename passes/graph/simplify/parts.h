#ifndef SHARDWRIGHT_PASSES_GRAPH_SIMPLIFY_PARTS_H
#define SHARDWRIGHT_PASSES_GRAPH_SIMPLIFY_PARTS_H

#include "shardwright/dialects/nn/shapes.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/IR/PatternMatch.h"

#include <vector>

namespace shardwright::nn {

/// How a tensor's last dimension, the *fused* one, is cut into parts.
///
/// Reshapes, transposes and elementwise ops may come before the slices. Here
/// the fused dimension lives on as the 3, whose indices stand for 64 elements:
///
///   [b, s, 192] -reshape-> [b, s, 3, 8, 8] -transpose-> [3, b, 8, s, 8]
///               -slices-> three times [1, b, 8, s, 8]
///
/// The fused dimension is then *viewed* as two, in such a way that one of them
/// can be split without separating the parts: equal parts as [parts, size],
/// those that slices with a step take as [size, parts], and unequal ones
/// interleaved, as [slices, the shares of all parts].
class Parts {
public:
  /// Nothing unless all uses of `whole` end in slices that take two or more
  /// parts. Unequal parts are interleaved for `shards` devices, or for the
  /// largest factor of that number which divides all of them, if there is one.
  static std::optional<Parts> find(mlir::Value whole, int64_t shards);

  bool areInterleaved() const { return slices > 1; }
  /// Of the two dimensions that `dim` is viewed as, the one that has the parts.
  int64_t getPartDim(int64_t dim) const {
    return areInterleaved() || step > 1 ? dim + 1 : dim;
  }
  /// Of interleaved parts, including those that nothing uses.
  llvm::ArrayRef<int64_t> getSizes() const { return sizes; }

  /// `shape` with its dimension `dim` viewed as two. An index of that dimension
  /// stands for `unit` elements of the fused one.
  Shape getViewedShape(llvm::ArrayRef<int64_t> shape, int64_t dim,
                       int64_t unit = 1) const;

  /// Rewrites the users of the tensor to take the parts from `viewed`.
  void takeFrom(mlir::Value viewed, mlir::RewriterBase &rewriter) const;

private:
  /// A value that has a stretch of the fused dimension.
  struct Node {
    mlir::Value value;
    /// The node of the operand that the value was reached from.
    size_t source = 0;
    /// Index i of the dimension `dim` stands for the `unit` elements from
    /// `start + i * unit` on.
    int64_t dim = 0, start = 0, unit = 1;
    /// Above 1 for a part that has every `step`-th element from `start` on.
    int64_t step = 1;
    /// Whether it is one part, which ends the search.
    bool isPart = false;
  };

  std::optional<Node> follow(const Node &node, mlir::Operation *user) const;
  bool isUniform(mlir::Operation *op, const Node &node) const;
  bool chooseView(int64_t shards);
  bool doAlternate() const;
  mlir::Value rebuild(const Node &node, mlir::IRMapping &viewedValues,
                      mlir::RewriterBase &rewriter) const;

  /// Each comes after those of its operands. The first is the whole tensor.
  std::vector<Node> nodes;
  llvm::DenseMap<mlir::Value, size_t> places;
  /// For equal parts.
  int64_t partSize = 0;
  /// For parts that alternate: their number.
  int64_t step = 1;
  /// For unequal parts.
  int64_t slices = 1;
  Shape sizes;
};

} // namespace shardwright::nn

#endif // SHARDWRIGHT_PASSES_GRAPH_SIMPLIFY_PARTS_H
