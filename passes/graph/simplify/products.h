#ifndef SHARDWRIGHT_PASSES_GRAPH_SIMPLIFY_PRODUCTS_H
#define SHARDWRIGHT_PASSES_GRAPH_SIMPLIFY_PRODUCTS_H

#include "shardwright/dialects/nn/layout_ops.h"

#include <array>
#include <optional>
#include <string>

namespace shardwright::nn {

/// The equation of a matrix product, in a form that can be edited.
struct Equation {
  /// Fails for any op but `nn.einsum`, `nn.routed_einsum` and `nn.matmul`, and
  /// for a product that stretches a dimension of size 1, which no equation
  /// describes.
  static std::optional<Equation> of(mlir::Operation *op);

  /// Up to `count` letters that the equation does not use.
  std::string getFreshLetters(size_t count) const;

  /// Puts `letters` in the place of `letter`, in every term and in the route.
  void replace(char letter, llvm::StringRef letters);

  std::string str() const;

  /// Builds this product of two values, with all else as in the product `old`.
  mlir::Operation *build(mlir::OpBuilder &builder, mlir::Operation *old,
                         mlir::Value lhs, mlir::Value rhs) const;

  std::array<std::string, 2> operands;
  std::string result;
  /// Empty unless the product is routed.
  std::string route;
};

/// The letters of a transpose's input, given those of its result.
std::string getTermBefore(TransposeOp transpose, llvm::StringRef term);

} // namespace shardwright::nn

#endif // SHARDWRIGHT_PASSES_GRAPH_SIMPLIFY_PRODUCTS_H
