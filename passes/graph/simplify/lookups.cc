// Without an op for it, a model copies an expert's weights for each token that
// chose the expert:
//
//   torch.einsum("th,tkih->tki", x, w[ids])
//
// That is a routed product of x and w, which copies nothing. A dimension of the
// ids that both x and the result have counts tokens. One that only one of them
// has counts a token's slots.

#include "shardwright/dialects/nn/graph_builder.h"
#include "shardwright/dialects/nn/routed_ops.h"
#include "shardwright/passes/common/nn/choices.h"
#include "shardwright/passes/common/parameters.h"
#include "shardwright/passes/graph/simplify/numbers.h"
#include "shardwright/passes/graph/simplify/products.h"
#include "shardwright/passes/graph/simplify/rewrites.h"

#include "mlir/IR/Iterators.h"

using namespace mlir;

namespace shardwright::nn {
namespace {

/// An operand that has, in row-major order, some rows of a table.
struct Lookup {
  Value table, ids;
  /// Null if the rows keep their type.
  CastOp cast;
  /// The product's letters for the dimensions of the ids, and of a row.
  std::string idLetters, features;
};

/// A product whose terms lack the dimensions of size 1.
class Product {
public:
  static std::optional<Product> of(Operation *op);

  /// Succeeds if the operand `side` is a lookup of weights.
  LogicalResult route(unsigned side);

private:
  std::string dropUnits(StringRef term, Value value);
  Shape getSizes(StringRef term) const;
  std::optional<Lookup> findLookup(unsigned side);
  Value arrange(GraphBuilder &g, Value value, StringRef from,
                StringRef to) const;

  Operation *op = nullptr;
  /// With a letter for every dimension.
  Equation equation;
  /// Of the letters whose size is not 1.
  llvm::SmallDenseMap<int, int64_t> sizes;
};

} // namespace

static std::string filter(StringRef letters, function_ref<bool(char)> keeps) {
  std::string kept;
  llvm::copy_if(letters, std::back_inserter(kept), keeps);
  return kept;
}

std::optional<Product> Product::of(Operation *op) {
  constexpr int64_t kMaxRank = 16;
  if (!isa<EinsumOp, MatmulOp>(op) || !getReplaceable(op->getResult(0)) ||
      getRank(op->getResult(0)) > kMaxRank)
    return std::nullopt;
  Product product;
  product.op = op;
  if (isa<EinsumOp>(op)) {
    product.equation = Equation::of(op).value_or(Equation());
    return product;
  }
  StringRef batch = getBatchLetters(getRank(op->getResult(0)) - 2);
  auto write = [&](Value value, StringRef matrix) {
    return (batch.take_back(getRank(value) - 2) + matrix).str();
  };
  product.equation.operands = {write(op->getOperand(0), "mk"),
                               write(op->getOperand(1), "kn")};
  product.equation.result = write(op->getResult(0), "mn");
  return product;
}

/// Notes the sizes of the letters that remain.
std::string Product::dropUnits(StringRef term, Value value) {
  std::string kept;
  for (auto [letter, size] : llvm::zip_equal(term, getShape(value)))
    if (size != 1) {
      kept += letter;
      sizes[letter] = size;
    }
  return kept;
}

Shape Product::getSizes(StringRef term) const {
  return llvm::map_to_vector<6>(
      term, [&](char letter) { return sizes.lookup_or(letter, 1); });
}

/// The table and the ids, if `rows` are whole rows of it.
static std::pair<Value, Value> matchRows(Value rows) {
  if (auto lookup = getReplaceable<EmbeddingOp>(rows);
      lookup && !lookup.getPaddingIdx())
    return {lookup.getTable(), lookup.getIds()};
  auto gather = getReplaceable<GatherOp>(rows);
  auto spread = gather && gather.getDim() == 0
                    ? getReplaceable<BroadcastOp>(gather.getIndices())
                    : nullptr;
  if (spread && spread.getDims() == ArrayRef<int64_t>{0} &&
      getShape(spread.getInput()) == getShape(rows).take_front())
    return {gather.getInput(), spread.getInput()};
  return {};
}

static Value skipReshapes(Value value) {
  while (auto reshape = value.getDefiningOp<ReshapeOp>())
    value = reshape.getInput();
  return value;
}

/// An argument, or what is computed from parameters, as a stack of them is. A
/// table of activations may have as many rows as there are tokens.
static bool isWeights(Value value) {
  while (isa_and_present<CastOp, ReshapeOp, SliceOp, TransposeOp>(
      value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return isa<BlockArgument>(value) ||
         spmd::Dependences().comesFromParameters(value);
}

std::optional<Lookup> Product::findLookup(unsigned side) {
  Lookup lookup;
  Value value = op->getOperand(side);
  std::string term = equation.operands[side];
  auto skipCast = [&] {
    auto cast = getReplaceable<CastOp>(value);
    if (cast && !lookup.cast)
      std::tie(lookup.cast, value) = std::pair(cast, cast.getInput());
  };
  skipCast();
  while (auto transpose = getReplaceable<TransposeOp>(value)) {
    term = getTermBefore(transpose, term);
    value = transpose.getInput();
    skipCast();
  }
  term = dropUnits(term, value);
  while (auto reshape = getReplaceable<ReshapeOp>(value)) {
    value = reshape.getInput();
    skipCast();
  }
  std::tie(lookup.table, lookup.ids) = matchRows(value);
  if (!lookup.table || !isWeights(lookup.table) ||
      getTensorType(lookup.table).getNumElements() == 0)
    return std::nullopt;
  for (size_t count = 1; count < term.size(); ++count) {
    lookup.idLetters = term.substr(0, count);
    lookup.features = term.substr(count);
    if (ShapedType::getNumElements(getSizes(lookup.idLetters)) ==
        getTensorType(lookup.ids).getNumElements())
      return lookup;
  }
  return std::nullopt;
}

/// The two terms have the same letters, but for those of size 1.
Value Product::arrange(GraphBuilder &g, Value value, StringRef from,
                       StringRef to) const {
  auto isLong = [&](char letter) { return sizes.contains(letter); };
  std::string before = filter(from, isLong);
  Shape order;
  for (char letter : filter(to, isLong))
    order.push_back(static_cast<int64_t>(before.find(letter)));
  value = g.make<TransposeOp>(g.reshape(value, getSizes(before)), order);
  return g.reshape(value, getSizes(to));
}

LogicalResult Product::route(unsigned side) {
  std::optional<Lookup> lookup = findLookup(side);
  std::string fresh = equation.getFreshLetters(3);
  if (!lookup || fresh.size() < 3 ||
      getTensorType(lookup->ids).getNumElements() == 0)
    return failure();
  Value x = op->getOperand(1 - side), result = op->getResult(0);
  std::string input = dropUnits(equation.operands[1 - side], x);
  std::string output = dropUnits(equation.result, result);
  auto within = [](StringRef term) {
    return [term](char letter) { return term.contains(letter); };
  };
  auto isShared = [&](char letter) {
    return within(input)(letter) && within(output)(letter);
  };
  std::string inner = filter(input, within(lookup->features));
  std::string outer = filter(output, within(lookup->features));
  std::string tokens = filter(lookup->idLetters, isShared);
  std::string slots = filter(lookup->idLetters, std::not_fn(isShared));
  // A copy of a vector is no larger than the token, and one that several rows
  // share is what an ordinary product needs.
  std::string all = lookup->idLetters + lookup->features;
  if (inner.empty() || outer.empty() || slots.size() > 1 ||
      inner.size() + outer.size() != lookup->features.size() ||
      llvm::any_of(inner, isShared) ||
      !llvm::all_of(input + output, within(all)))
    return failure();

  std::optional<Choice> choice = findChoice(lookup->ids);
  if (slots.empty() && tokens.size() > 1 && choice &&
      choice->count == sizes[tokens.back()]) {
    slots = tokens.back();
    tokens.pop_back();
  }
  std::string experts(1, fresh[0]);
  tokens = tokens.empty() ? std::string(1, fresh[1]) : tokens;
  slots = slots.empty() ? std::string(1, fresh[2]) : slots;
  std::string from = tokens + filter(slots, within(input)) + inner;
  std::string to = tokens + filter(slots, within(output)) + outer;

  IRRewriter rewriter(op);
  GraphBuilder g(rewriter, op->getLoc());
  Shape stack = getSizes(experts + lookup->features);
  stack.front() = getShape(lookup->table).front();
  Value weights = g.reshape(lookup->table, stack);
  if (lookup->cast) {
    Operation *cast = rewriter.clone(*lookup->cast);
    cast->setOperand(0, weights);
    weights = cast->getResult(0);
    weights.setType(getTensorType(weights).clone(stack));
  }
  Value rows = arrange(g, x, input, from);
  Value ids = arrange(g, lookup->ids, lookup->idLetters, tokens + slots);
  auto routed = g.create<RoutedEinsumOp>(
      from + "," + experts + lookup->features + "->" + to, rows, weights,
      tokens + slots + "->" + experts, ids, 0, getElementType(result));
  routed->setDiscardableAttrs(op->getDiscardableAttrDictionary());
  rewriter.replaceOp(
      op, g.reshape(arrange(g, routed, to, output), getShape(result)));
  return success();
}

/// Indexing counts a negative index from the end, which would hide that the
/// indices are a choice.
static void skipNegativeIndices(SelectOp op) {
  auto test = op.getCondition().getDefiningOp<CompareOp>();
  Value indices = op.getOnFalse();
  if (test && test.getPredicate() == Comparison::Lt &&
      test.getLhs() == indices && matchPattern(test.getRhs(), m_Zero()) &&
      indices.getType() == op.getType() && getReplaceable(op) &&
      findChoice(indices))
    op.replaceAllUsesWith(indices);
}

/// In `product + biases[ids]`, finds each slot's bias where its row is: as a
/// routed product with ones.
static void routeBias(AddOp sum, unsigned side) {
  Value bias = sum->getOperand(side);
  auto product = sum->getOperand(1 - side).getDefiningOp<RoutedEinsumOp>();
  if (!product || bias.getType() != product.getType())
    return;
  auto [table, ids] = matchRows(skipReshapes(bias));
  RouteLetters letters = product.getLetters();
  StringRef result = product.getTerms().result;
  if (!table || !isWeights(table) || !letters.hasSlots(result) ||
      skipReshapes(ids) != skipReshapes(product.getIds()) ||
      getShape(table).front() != product.getExpertCount())
    return;
  OpBuilder builder(sum);
  GraphBuilder g(builder, sum.getLoc());
  StringRef features = letters.getFeatures(result);
  Shape stack(getShape(bias).take_back(features.size()));
  stack.insert(stack.begin(), product.getExpertCount());
  Value ones = g.fill(getTensorType(bias).clone(getShape(product.getIds())), 1);
  sum->setOperand(
      side,
      g.create<RoutedEinsumOp>(
          (letters.ids + "," + letters.experts + features + "->" + result)
              .str(),
          ones, g.reshape(table, stack), product.getRoute(), product.getIds()));
}

/// Such copies take thousands of times the memory of the tokens.
static void warnOfCopies(Operation *op) {
  if (op->getNumResults() != 1 || isOpTriviallyDead(op))
    return;
  auto [table, ids] = matchRows(op->getResult(0));
  if (table && getRank(skipReshapes(table)) >= 3 && findChoice(ids) &&
      isWeights(table))
    emitWarning(op->getLoc())
        << "this copies an expert's weights for each token that chose it; to "
           "avoid that, slice or scale the weights before they are looked up, "
           "and give the lookup straight to a product of two operands";
}

void routeLookups(func::FuncOp function) {
  function.walk([](Operation *op) {
    if (auto select = dyn_cast<SelectOp>(op))
      skipNegativeIndices(select);
    else if (std::optional<Product> product = Product::of(op);
             product && failed(product->route(0)))
      (void)product->route(1);
    else if (auto sum = dyn_cast<AddOp>(op))
      for (unsigned side : {0, 1})
        routeBias(sum, side);
  });
  // Last first, so that a lookup's views are gone before it is asked about.
  function.walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *op) {
    if (isa<CastOp, ReshapeOp, TransposeOp>(op) && op->use_empty())
      op->erase();
    else
      warnOfCopies(op);
  });
}

} // namespace shardwright::nn
