// The meaning of a routed product, as a copy of the expert's weights for each
// slot. Programs that run take `--nn-route` instead.

#include "shardwright/dialects/nn/expansions/model.h"
#include "shardwright/dialects/nn/routed_ops.h"
#include "shardwright/dialects/spmd/position.h"

using namespace mlir;

namespace shardwright::nn {

static Shape withLeading(ArrayRef<int64_t> leading, ArrayRef<int64_t> rest) {
  return llvm::to_vector<6>(llvm::concat<const int64_t>(leading, rest));
}

/// An operand as `[tokens..., slots, features...]`.
static Value copyForSlots(GraphBuilder &g, RoutedEinsumOp op, StringRef term,
                          Value x) {
  RouteLetters letters = op.getLetters();
  ArrayRef<int64_t> features =
      getShape(x).take_back(letters.getFeatures(term).size());
  Shape shape = withLeading(getShape(op.getIds()), features);
  if (letters.hasExperts(term)) {
    Value table =
        g.reshape(x, {getShape(x)[0], ShapedType::getNumElements(features)});
    return g.reshape(g.make<EmbeddingOp>(table, op.getIds()), shape);
  }
  if (!letters.hasSlots(term))
    x = g.unsqueeze(x, std::ssize(letters.tokens));
  return g.make<BroadcastOp>(x, shape);
}

static Values buildExpansion(GraphBuilder &g, RoutedEinsumOp op) {
  if (spmd::Position(op).isSplit())
    return {};
  RouteLetters letters = op.getLetters();
  EinsumTerms terms = op.getTerms();
  auto forSlots = [&](StringRef term) {
    return (letters.ids + letters.getFeatures(term)).str();
  };
  bool forExperts = letters.hasExperts(terms.result);
  Value product = g.make<EinsumOp>(
      forSlots(terms.lhs) + "," + forSlots(terms.rhs) + "->" +
          (forExperts ? forSlots(terms.result) : terms.result.str()),
      copyForSlots(g, op, terms.lhs, op.getLhs()),
      copyForSlots(g, op, terms.rhs, op.getRhs()),
      forExperts ? g.builder.getF32Type() : getElementType(op));
  if (!forExperts)
    return {product};
  int64_t width = ShapedType::getNumElements(getShape(op).drop_front());
  Value sums = g.make<EmbeddingGradOp>(
      getTensorType(product).clone({op.getExpertCount(), width}),
      g.reshape(product, withLeading(getShape(op.getIds()), width)),
      op.getIds());
  return {g.castLike(g.reshape(sums, getShape(op)), op)};
}

void attachRoutedExpansion(MLIRContext &context) {
  attachExpansions<RoutedEinsumOp>(context);
}

} // namespace shardwright::nn
