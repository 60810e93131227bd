#include "shardwright/passes/graph/simplify/products.h"

#include "shardwright/dialects/nn/linear_ops.h"
#include "shardwright/dialects/nn/routed_ops.h"
#include "shardwright/passes/graph/simplify/rewrites.h"

using namespace mlir;

namespace shardwright::nn {

constexpr StringLiteral kLetters = "abcdefghijklmnopqrstuvwxyz";

std::optional<Equation> Equation::of(Operation *op) {
  auto write = [](EinsumTerms terms, StringRef route) {
    return Equation{
        {terms.lhs.str(), terms.rhs.str()}, terms.result.str(), route.str()};
  };
  if (auto einsum = dyn_cast<EinsumOp>(op))
    return write(einsum.getTerms(), "");
  if (auto routed = dyn_cast<RoutedEinsumOp>(op))
    return write(routed.getTerms(), routed.getRoute());
  if (!isa<MatmulOp>(op))
    return std::nullopt;
  Equation equation = write(EinsumTerms("mk,kn->mn"), "");
  ArrayRef<int64_t> batch = getShape(op->getResult(0)).drop_back(2);
  std::string letters = equation.getFreshLetters(batch.size());
  if (letters.size() < batch.size())
    return std::nullopt;
  for (auto [operand, term] : llvm::zip(op->getOperands(), equation.operands)) {
    ArrayRef<int64_t> own = getShape(operand).drop_back(2);
    if (own != batch.take_back(own.size()))
      return std::nullopt;
    term.insert(0, letters.substr(letters.size() - own.size()));
  }
  equation.result.insert(0, letters);
  return equation;
}

std::string Equation::getFreshLetters(size_t count) const {
  std::string used = str() + route;
  std::string fresh;
  for (char letter : kLetters)
    if (fresh.size() < count && !StringRef(used).contains(letter))
      fresh += letter;
  return fresh;
}

void Equation::replace(char letter, StringRef letters) {
  for (std::string *term :
       {&operands.front(), &operands.back(), &result, &route})
    if (size_t position = term->find(letter); position != std::string::npos)
      term->replace(position, 1, letters);
}

std::string Equation::str() const {
  return operands[0] + "," + operands[1] + "->" + result;
}

Operation *Equation::build(OpBuilder &builder, Operation *old, Value lhs,
                           Value rhs) const {
  Type type = getElementType(old->getResult(0));
  Operation *product = nullptr;
  if (auto routed = dyn_cast<RoutedEinsumOp>(old))
    product = builder.create<RoutedEinsumOp>(old->getLoc(), str(), lhs, rhs,
                                             route, routed.getIds(),
                                             routed.getExpertCount(), type);
  else
    product = builder.create<EinsumOp>(old->getLoc(), str(), lhs, rhs, type);
  product->setDiscardableAttrs(old->getDiscardableAttrDictionary());
  return product;
}

std::string getTermBefore(TransposeOp transpose, StringRef term) {
  std::string before = term.str();
  for (auto [letter, dim] : llvm::zip(term, transpose.getPermutation()))
    before[dim] = letter;
  return before;
}

template <typename ProductOp>
static LogicalResult foldTransposes(ProductOp op, PatternRewriter &rewriter) {
  std::optional<Equation> equation = Equation::of(op);
  if (!equation)
    return failure();
  auto own = op->getOperands().take_front(2);
  SmallVector<Value, 2> operands = own;
  // A route's letters must stay in front.
  auto isRouted = [&](char letter) {
    return StringRef(equation->route).contains(letter);
  };
  for (auto [operand, term] : llvm::zip_equal(operands, equation->operands)) {
    auto transpose = operand.template getDefiningOp<TransposeOp>();
    if (!transpose)
      continue;
    std::string before = getTermBefore(transpose, term);
    if (!StringRef(before).starts_with(StringRef(term).take_while(isRouted)))
      continue;
    term = before;
    operand = transpose.getInput();
  }
  if (llvm::equal(operands, own))
    return failure();
  rewriter.replaceOp(op,
                     equation->build(rewriter, op, operands[0], operands[1]));
  return success();
}

void populateProductPatterns(RewritePatternSet &patterns) {
  patterns.add(foldTransposes<MatmulOp>);
  patterns.add(foldTransposes<EinsumOp>);
  patterns.add(foldTransposes<RoutedEinsumOp>);
}

} // namespace shardwright::nn
