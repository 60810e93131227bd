#ifndef SHARDWRIGHT_DIALECTS_NN_GRAPH_BUILDER_H
#define SHARDWRIGHT_DIALECTS_NN_GRAPH_BUILDER_H

#include "shardwright/dialects/nn/elementwise_ops.h"
#include "shardwright/dialects/nn/layout_ops.h"
#include "shardwright/dialects/nn/linear_ops.h"

namespace shardwright::nn {

/// Writes formulas as nn ops at one location, folding those that do nothing.
class GraphBuilder {
public:
  using Value = mlir::Value;
  using Dims = llvm::ArrayRef<int64_t>;

  /// A tensor, or a number that takes the other operand's element type.
  struct Operand {
    Operand(Value value) : value(value) {}
    template <typename T>
    Operand(mlir::TypedValue<T> value) : value(value) {}
    Operand(double number) : number(number) {}

    Value value;
    double number = 0;
  };

  GraphBuilder(mlir::OpBuilder &builder, mlir::Location loc)
      : builder(builder), loc(loc) {}

  template <typename OpT, typename... Args>
  OpT create(Args &&...args) {
    return builder.create<OpT>(loc, std::forward<Args>(args)...);
  }

  /// The one result of a new op, or what it folds to.
  template <typename OpT, typename... Args>
  Value make(Args &&...args) {
    return builder.createOrFold<OpT>(loc, std::forward<Args>(args)...);
  }

  Value scalar(mlir::Type elementType, double number);
  Value integer(int64_t number);
  Value fill(mlir::Type tensorType, double number);
  /// Indices along `dim` of an i64 tensor, counted from an optional `offset`.
  Value iota(Dims shape, int64_t dim, Value offset = {});
  /// An `index` value as an i64 scalar.
  Value fromIndex(Value index);

  Value add(Operand lhs, Operand rhs);
  Value sub(Operand lhs, Operand rhs);
  Value mul(Operand lhs, Operand rhs);
  Value div(Operand lhs, Operand rhs);
  Value compare(Comparison comparison, Operand lhs, Operand rhs);
  Value select(Value condition, Operand onTrue, Operand onFalse);

  Value cast(Value x, mlir::Type elementType);
  Value castLike(Value x, Value model);
  Value toF32(Value x);

  Value reshape(Value x, Dims shape);
  /// `x` with a new dimension of size 1 at `dim`.
  Value unsqueeze(Value x, int64_t dim);
  Value slice(Value x, int64_t dim, int64_t start, int64_t stop);
  /// Undoes the shape of a reduction: repeats `x` along `dims` of `model`.
  Value spread(Value x, Value model, Dims dims);

  Value sum(Value x, Dims dims);
  Value sumAll(Value x);
  Value max(Value x, Dims dims);
  /// Undoes NumPy broadcasting: sums `x` down to `shape`.
  Value sumTo(Value x, Dims shape);

  mlir::OpBuilder &builder;
  const mlir::Location loc;

private:
  std::pair<Value, Value> materialize(Operand lhs, Operand rhs);
};

/// `count` distinct upper-case letters, for the leading dimensions of an
/// einsum.
llvm::StringRef getBatchLetters(int64_t count);

} // namespace shardwright::nn

#endif // SHARDWRIGHT_DIALECTS_NN_GRAPH_BUILDER_H
