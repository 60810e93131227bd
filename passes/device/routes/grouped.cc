#include "shardwright/passes/device/routes/grouped.h"

using namespace mlir;

namespace shardwright::nn {
namespace {

/// A tensor whose last dimensions are features, and their letters.
struct Factor {
  Value value;
  StringRef features;

  ArrayRef<int64_t> getSizes() const {
    return getShape(value).take_back(features.size());
  }
  int64_t getWidth() const { return ShapedType::getNumElements(getSizes()); }
  Value asMatrix(GraphBuilder &g) const {
    return g.reshape(value, {getShape(value).front(), getWidth()});
  }
};

} // namespace

/// Brings `x`, which is `[experts, from...]`, to `[experts, to...]`.
static Value reorder(GraphBuilder &g, Value x, StringRef from, StringRef to) {
  Shape order = {0};
  for (char letter : to)
    order.push_back(static_cast<int64_t>(from.find(letter)) + 1);
  return g.make<TransposeOp>(x, order);
}

/// The gradient of weights, which have the features `wanted`.
static Value buildOuter(GraphBuilder &g, const Routing &routing, Factor lhs,
                        Factor rhs, RankedTensorType type, StringRef wanted) {
  // In this order the result seldom needs a transpose.
  if (rhs.features.contains(wanted.take_front()))
    std::swap(lhs, rhs);
  Shape shape = {type.getDimSize(0)};
  Value sums = g.create<GroupedOuterOp>(
      type.clone({shape[0], lhs.getWidth(), rhs.getWidth()}), lhs.asMatrix(g),
      rhs.asMatrix(g), routing.getSizes(), routing.getBalancedRows());
  llvm::append_range(shape, lhs.getSizes());
  llvm::append_range(shape, rhs.getSizes());
  return reorder(g, g.reshape(sums, shape), (lhs.features + rhs.features).str(),
                 wanted);
}

Value buildGroupedProduct(GraphBuilder &g, const Routing &routing,
                          RoutedEinsumOp op, Value lhs, Value rhs) {
  RouteLetters letters = op.getLetters();
  EinsumTerms terms = op.getTerms();
  Factor rows{lhs, letters.getFeatures(terms.lhs)};
  Factor other{rhs, letters.getFeatures(terms.rhs)};
  Factor result{op, letters.getFeatures(terms.result)};
  if (letters.hasExperts(terms.result))
    return buildOuter(g, routing, rows, other, getTensorType(op),
                      result.features);
  if (letters.hasExperts(terms.lhs))
    std::swap(rows, other);

  Value weights = g.reshape(
      reorder(g, other.value, other.features,
              (rows.features + result.features).str()),
      {getShape(other.value).front(), rows.getWidth(), result.getWidth()});
  Shape shape(routing.getLeadingRank(), 1);
  shape.front() = getShape(rows.value).front();
  Value product = g.create<GroupedMatmulOp>(
      getTensorType(op).clone({shape.front(), result.getWidth()}),
      rows.asMatrix(g), weights, routing.getSizes(), routing.getBalancedRows());
  llvm::append_range(shape, result.getSizes());
  return g.reshape(product, shape);
}

} // namespace shardwright::nn
