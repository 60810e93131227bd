#include "shardwright/dialects/nn/routed_ops.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

#define GET_OP_CLASSES
#include "shardwright/dialects/nn/routed_ops.cc.inc"

namespace shardwright::nn {

void NNDialect::registerRoutedOps() {
  addOperations<
#define GET_OP_LIST
#include "shardwright/dialects/nn/routed_ops.cc.inc"
      >();
}

RouteLetters::RouteLetters(StringRef route) {
  std::tie(ids, experts) = route.split("->");
  tokens = ids.substr(0, ids.size() - 1);
}

void RoutedEinsumOp::build(OpBuilder &builder, OperationState &state,
                           StringRef equation, Value lhs, Value rhs,
                           StringRef route, Value ids, int64_t experts,
                           Type elementType) {
  EinsumTerms terms(equation);
  std::pair<StringRef, Value> operands[] = {
      {terms.lhs, lhs}, {terms.rhs, rhs}, {RouteLetters(route).ids, ids}};
  Shape shape(terms.result.size(), experts);
  for (auto [size, letter] : llvm::zip_equal(shape, terms.result))
    for (auto [term, operand] : operands)
      if (term.contains(letter))
        size = getShape(operand)[term.find(letter)];
  build(builder, state,
        RankedTensorType::get(shape,
                              elementType ? elementType : getElementType(lhs)),
        equation, lhs, rhs, route, ids);
}

int64_t RoutedEinsumOp::getExpertCount() {
  EinsumTerms terms = getTerms();
  RouteLetters letters = getLetters();
  return getShape(letters.hasExperts(terms.lhs)   ? getLhs()
                  : letters.hasExperts(terms.rhs) ? getRhs()
                                                  : getResult())
      .front();
}

LogicalResult RoutedEinsumOp::verify() {
  RouteLetters letters = getLetters();
  if (letters.ids.empty() || letters.experts.size() != 1 ||
      letters.ids.contains(letters.experts))
    return emitOpError("needs a route of the form \"tk->e\"");
  EinsumTerms terms = getTerms();
  if (failed(verifyEinsum(*this, getEquation(), {{letters.ids, getIds()}})))
    return failure();
  SmallVector<StringRef> all = {terms.lhs, terms.rhs, terms.result};
  auto withExperts = llvm::filter_to_vector(
      all, [&](StringRef term) { return letters.hasExperts(term); });
  if (withExperts.size() != 1)
    return emitOpError("needs one term that begins with \"")
           << letters.experts << '"';
  for (StringRef term : all) {
    if (!letters.hasExperts(term) && !term.starts_with(letters.tokens))
      return emitOpError("needs \"")
             << term << "\" to begin with \"" << letters.tokens << "\" or \""
             << letters.experts << '"';
    for (char letter : letters.getFeatures(term)) {
      if (getRoute().contains(letter))
        return emitOpError("needs '")
               << letter << "' to come first in \"" << term << "\", as in the "
               << "route";
      if (getEquation().count(letter) != 2 || !withExperts[0].contains(letter))
        return emitOpError("needs '")
               << letter << "' in the experts' term and in one more";
    }
  }
  if (getExpertCount() == 0)
    return emitOpError("needs at least one expert");
  return success();
}

template <typename OpT>
static LogicalResult verifyGrouped(OpT op) {
  if (op.getBalanced() < 0)
    return op.emitOpError("needs a 'balanced' that is not negative");
  return verifyProductTypes(op);
}

LogicalResult GroupedMatmulOp::verify() {
  ArrayRef<int64_t> rows = getShape(getLhs());
  int64_t groups = getShape(getSizes())[0], width = getShape(getRhs())[2];
  return failure(
      failed(verifyShape(*this, "rhs", getRhs(), {groups, rows[1], width})) ||
      failed(verifyShape(*this, "result", *this, {rows[0], width})) ||
      failed(verifyGrouped(*this)));
}

LogicalResult GroupedOuterOp::verify() {
  ArrayRef<int64_t> rows = getShape(getLhs());
  int64_t groups = getShape(getSizes())[0], width = getShape(getRhs())[1];
  return failure(
      failed(verifyShape(*this, "rhs", getRhs(), {rows[0], width})) ||
      failed(verifyShape(*this, "result", *this, {groups, rows[1], width})) ||
      failed(verifyGrouped(*this)));
}

LogicalResult LeadingRowsOp::verify() {
  return verifyDim(*this, 0, getInput());
}

} // namespace shardwright::nn
