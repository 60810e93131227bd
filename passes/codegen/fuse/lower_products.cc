// Einsums, and the sums that a product or a scatter can do as it writes.

#include "shardwright/passes/codegen/fuse/lowering.h"

#include "shardwright/passes/codegen/fuse/product_plan.h"

using namespace mlir;

namespace shardwright::fuse {
namespace {

using Role = Letter::Role;
/// By `Matrix`. A bias without strides is absent.
using Layouts = std::array<Layout, 4>;

/// An einsum's letters: those of the result, and then the contracted ones.
class Equation {
public:
  explicit Equation(nn::EinsumOp op) {
    nn::EinsumTerms parsed = op.getTerms();
    terms = {parsed.lhs, parsed.rhs, parsed.result, parsed.result};
    shapes = {nn::getShape(op.getLhs()), nn::getShape(op.getRhs()),
              nn::getShape(op), nn::getShape(op)};
    letters = parsed.result.str();
    for (char letter : parsed.lhs)
      if (!parsed.result.contains(letter))
        letters += letter;
  }

  Role getRole(char letter) const {
    if (!terms[Output].contains(letter))
      return Role::Contracted;
    if (!terms[Rhs].contains(letter))
      return Role::Row;
    return terms[Lhs].contains(letter) ? Role::Batch : Role::Column;
  }

  int64_t getSize(char letter) const {
    Matrix matrix = terms[Lhs].contains(letter) ? Lhs : Rhs;
    return shapes[matrix][terms[matrix].find(letter)];
  }

  int64_t getSize(Role role) const {
    int64_t size = 1;
    for (char letter : letters)
      size *= getRole(letter) == role ? getSize(letter) : 1;
    return size;
  }

  std::optional<ProductPlan> plan(const Layouts &layouts, bool hasBias) const {
    SmallVector<Letter> described;
    for (char letter : letters) {
      described.push_back({getRole(letter), getSize(letter)});
      for (Matrix matrix : {Lhs, Rhs, Output, Bias})
        if (terms[matrix].contains(letter) && (matrix != Bias || hasBias))
          described.back().strides[matrix] =
              layouts[matrix].strides[terms[matrix].find(letter)];
    }
    return ProductPlan::find(described, hasBias);
  }

  /// The order in which a matrix always suits a product: by role, and within a
  /// role as `output` and, for contracted letters, `source` have them.
  Order getPlainOrder(Matrix matrix, const Layouts &layouts,
                      Matrix source) const {
    auto getKey = [&](int64_t dimension) {
      char letter = terms[matrix][dimension];
      Role role = getRole(letter);
      Matrix guide = role == Role::Contracted ? source : Output;
      size_t position = terms[guide].find(letter);
      return std::tuple(role, -layouts[guide].strides[position], position);
    };
    Order order = getRowMajorOrder(terms[matrix].size());
    llvm::sort(order,
               [&](int64_t a, int64_t b) { return getKey(a) < getKey(b); });
    return order;
  }

  std::array<StringRef, 4> terms;
  std::array<ArrayRef<int64_t>, 4> shapes;
  std::string letters;
};

/// Which matrices get a fresh buffer, and in what order.
using Relayouts = std::array<std::optional<Order>, 3>;

} // namespace

bool hasLinearOffset(const Expression *view) {
  return view->isView() && llvm::all_of(view->layout.terms, [](auto term) {
           return exec::LinearForm::of(term.first).has_value();
         });
}

/// What a plan's batch costs beyond one plain product, in elements copied: a
/// call for each index of one of its two dimensions, and a further read of an
/// operand that it repeats, which is half a copy.
static int64_t getBatchCost(const ProductPlan &plan, int64_t callCost) {
  if (callCost == 0)
    return 0;
  auto [outer, inner, m, n, k] = plan.sizes;
  int64_t cost = (std::min(outer, inner) - 1) * callCost;
  for (Matrix matrix : {Lhs, Rhs}) {
    int64_t reads = outer * inner;
    int64_t distinct = (plan.strides[matrix][0] ? outer : 1) *
                       (plan.strides[matrix][1] ? inner : 1);
    cost += (reads - distinct) * (matrix == Lhs ? m : n) * k / 2;
  }
  return cost;
}

/// Whether a plan is one product into rows, with all rows 16 bytes aligned in a
/// 16-bit type. Only then is cuBLASLt asked for an activation.
static bool suitsEpilogue(const ProductPlan &plan, const Layouts &layouts) {
  constexpr int64_t kAligned = 8;
  auto [outer, inner, m, n, k] = plan.sizes;
  return outer * inner == 1 && plan.strides[Output][3] == 1 &&
         n % kAligned == 0 && k % kAligned == 0 &&
         llvm::all_of(plan.strides,
                      [](const auto &strides) {
                        return std::max(strides[2], strides[3]) % kAligned == 0;
                      }) &&
         llvm::all_of(layouts, [](const Layout &layout) {
           return layout.terms.empty() && layout.offset % kAligned == 0;
         });
}

/// The cheapest matrices to lay out anew, so that strides express the einsum.
/// Doing so for all three always works.
static Relayouts chooseRelayouts(const Equation &equation,
                                 const Layouts &layouts, int64_t callCost) {
  Relayouts best;
  int64_t bestCost = std::numeric_limits<int64_t>::max();
  for (unsigned set = 0; set < 8 && bestCost > 0; ++set) {
    Relayouts relayouts;
    Layouts tried = layouts;
    int64_t cost = 0;
    for (Matrix matrix : {Lhs, Rhs, Output}) {
      if (!(set >> matrix & 1))
        continue;
      relayouts[matrix] =
          equation.getPlainOrder(matrix, layouts, set & 1 << Lhs ? Rhs : Lhs);
      tried[matrix] =
          Layout::getDense(equation.shapes[matrix], *relayouts[matrix]);
      cost += countElements(equation.shapes[matrix]);
    }
    std::optional<ProductPlan> plan =
        cost < bestCost ? equation.plan(tried, /*hasBias=*/false)
                        : std::nullopt;
    cost += plan ? getBatchCost(*plan, callCost) : 0;
    if (plan && cost < bestCost) {
      best = relayouts;
      bestCost = cost;
    }
  }
  return best;
}

Value buildOffset(OpBuilder &builder, Location location, const Layout &layout) {
  ImplicitLocOpBuilder b(location, builder);
  Value offset = b.create<arith::ConstantIndexOp>(layout.offset);
  for (auto [scalar, factor] : layout.terms)
    offset = b.createOrFold<arith::AddIOp>(
        b.createOrFold<arith::MulIOp>(scalar,
                                      b.create<arith::ConstantIndexOp>(factor)),
        offset);
  return offset;
}

bool Lowering::fillsBuffer(Value value) const {
  const Expression *view = get(value);
  ArrayRef<int64_t> shape = nn::getShape(value);
  return view->isView() && view->layout.startsAtZero() &&
         view->layout.countDistinct(shape) == countElements(shape) &&
         view->buffer->type.getNumElements() == countElements(shape);
}

bool Lowering::isDisposable(Value value) const {
  // A loop's sum may have been padded.
  auto slice = value.getDefiningOp<nn::SliceOp>();
  bool isUnpadded = slice && slice.getInput().hasOneUse() &&
                    slice.getInput().getDefiningOp<scf::ForOp>() &&
                    slice.getStart() == 0 && slice.getStep() == 1;
  // Branches of one `scf.if` may each use it up.
  if (!fillsBuffer(isUnpadded ? slice.getInput() : value) ||
      llvm::any_of(value.getUsers(), [&](Operation *user) {
        return user != current &&
               !insideMutuallyExclusiveRegions(user, current);
      }))
    return false;
  Value tensor = get(value)->buffer->value;
  if (auto argument = dyn_cast_if_present<BlockArgument>(tensor))
    return isa<scf::ForOp>(argument.getOwner()->getParentOp());
  return !tensor || !tensor.getDefiningOp<exec::ConstantOp>();
}

bool Lowering::waitsForSum(Operation *op) const {
  if (!isa<nn::EinsumOp, nn::GroupedMatmulOp, nn::GroupedOuterOp,
           nn::EmbeddingGradOp, nn::GatherGradOp>(op) ||
      !op->hasOneUse())
    return false;
  auto sum = dyn_cast<nn::AddOp>(*op->user_begin());
  return sum && sum.getType() == op->getResult(0).getType() &&
         uses.areAdjacent(op, sum);
}

bool Lowering::lowerIntoSum(nn::AddOp op) {
  auto lowerWaiting = [&](Value operand, Value addend) {
    if (values.contains(operand))
      return false;
    Operation *producer = operand.getDefiningOp();
    if (auto einsum = dyn_cast<nn::EinsumOp>(producer))
      return lowerProduct(einsum, addend, op);
    if (isa<nn::GroupedMatmulOp, nn::GroupedOuterOp>(producer))
      return lowerGroupedProduct(producer, addend, op);
    return lowerScatter(producer, addend, op);
  };
  // If both wait, a scatter is the one to add in place.
  Value first = op.getLhs(), second = op.getRhs();
  if (values.contains(second) ||
      (!values.contains(first) && second.getDefiningOp<nn::EinsumOp>()))
    std::swap(first, second);
  lowerWaiting(first, nullptr);
  return lowerWaiting(second, first);
}

/// For einsums that sum nothing, or that are dot products.
void Lowering::lowerProductAsReduction(nn::EinsumOp op) {
  Equation equation(op);
  Shape shape;
  for (char letter : equation.letters)
    shape.push_back(equation.getSize(letter));
  auto spread = [&](Matrix matrix) {
    Order dimensions;
    for (char letter : equation.terms[matrix])
      dimensions.push_back(static_cast<int64_t>(equation.letters.find(letter)));
    return pool.broadcast(get(op->getOperand(matrix)), equation.shapes[matrix],
                          dimensions, shape.size());
  };
  const Expression *product =
      pool.compute({spread(Lhs), spread(Rhs)},
                   [](ImplicitLocOpBuilder &b, ValueRange x) -> Value {
                     return b.create<arith::MulFOp>(x[0], x[1]);
                   });
  define(op,
         reduce(product, shape, nn::getTensorType(op), exec::Combiner::Sum));
}

nn::GeluOp Lowering::findEpilogue(Value result) const {
  // cuBLASLt does not promise that its GELU is as accurate as f32.
  if (!options.geluEpilogue ||
      nn::getElementType(result).getIntOrFloatBitWidth() != 16)
    return nullptr;
  for (Operation *user : result.getUsers()) {
    auto gelu = dyn_cast<nn::GeluOp>(user);
    if (!gelu || !gelu.getApproximate() || !uses.areAdjacent(current, gelu))
      continue;
    // One that need not be stored is free in its user's kernel. Its input, if
    // that is kept, shares its buffer, so both should be needed for long.
    Demand demand = uses.getDemand(gelu);
    if (demand.memory && (result.hasOneUse() || demand.repeated))
      return gelu;
  }
  return nullptr;
}

bool Lowering::lowerProduct(nn::EinsumOp op, Value addend, Value sum) {
  Equation equation(op);
  int64_t depth = equation.getSize(Role::Contracted);
  if (depth == 0) {
    values[op] = getZero(op);
    return false;
  }
  // A vector reads each element of a matrix of windows once, so it would not
  // repay storing them.
  bool isFilter = op.getLhs().getDefiningOp<nn::WindowsOp>() &&
                  equation.getSize(Role::Column) == 1;
  if (depth == 1 || isFilter ||
      equation.getSize(Role::Row) * equation.getSize(Role::Column) == 1) {
    lowerProductAsReduction(op);
    return false;
  }

  std::array<const Expression *, 2> operands;
  Layouts layouts;
  for (Matrix matrix : {Lhs, Rhs}) {
    Value operand = op->getOperand(matrix);
    operands[matrix] = hasLinearOffset(get(operand))
                           ? get(operand)
                           : copy(operand, uses.getOrder(operand));
    layouts[matrix] = operands[matrix]->layout;
  }

  // The best place for the output: the addend, a concatenation, or a buffer in
  // the order that its users like.
  RankedTensorType type = nn::getTensorType(op);
  bool accumulates = addend && addend.getType() == type && isDisposable(addend);
  std::optional<Piece> piece = addend ? std::nullopt : findPiece(op);
  Order order = uses.getOrder(op);
  layouts[Output] = accumulates ? get(addend)->layout
                    : piece     ? piece->layout
                                : Layout::getDense(type.getShape(), order);
  Relayouts relayouts = chooseRelayouts(equation, layouts, options.callCost);
  for (Matrix matrix : {Lhs, Rhs})
    if (relayouts[matrix]) {
      Value operand = op->getOperand(matrix);
      operands[matrix] = copy(operand, *relayouts[matrix]);
      layouts[matrix] = operands[matrix]->layout;
      // A tile lives for one iteration, in which its other products may use the
      // copy too.
      if (options.callCost > 0 && operand.getDefiningOp<nn::DynamicSliceOp>() &&
          operand.getParentBlock() == op->getBlock())
        values[operand] = operands[matrix];
    }
  accumulates &= !relayouts[Output];
  Destination output = relayouts[Output] ? allocate(type, *relayouts[Output])
                       : accumulates     ? overwrite(get(addend))
                       : piece           ? claim(*piece)
                                         : allocate(type, order);
  layouts[Output] = output.layout;
  ProductPlan plan = *equation.plan(layouts, /*hasBias=*/false);

  const Expression *bias = nullptr;
  if (addend && !accumulates && hasLinearOffset(get(addend))) {
    const Expression *view = get(addend, type.getShape());
    layouts[Bias] = view->layout;
    std::optional<ProductPlan> biased =
        equation.plan(layouts, /*hasBias=*/true);
    // Neither library has fast code for a bias on a column-major output.
    if (biased && biased->sizes == plan.sizes &&
        biased->strides[Output][3] == 1) {
      plan = *biased;
      bias = view;
    }
  }

  bool adds = accumulates || bias;
  Value result = adds ? sum : op.getResult();
  nn::GeluOp gelu = accumulates || piece || !suitsEpilogue(plan, layouts)
                        ? nullptr
                        : findEpilogue(result);
  int64_t geluInput = gelu && !result.hasOneUse() ? type.getNumElements() : 0;
  if (geluInput)
    output.buffer = pool.createBuffer(type.clone({2, geluInput}));

  flush();
  Location location = op.getLoc();
  auto offset = [&](Matrix matrix) {
    return buildOffset(builder, location, layouts[matrix]);
  };
  std::array offsets = {offset(Lhs), offset(Rhs), offset(Output),
                        bias ? offset(Bias) : Value()};
  Value init = buildInit(output, builder, location);
  auto matmul = builder.create<exec::MatmulOp>(
      location, init.getType(), plan.sizes, operands[Lhs]->buffer->value,
      offsets[Lhs], plan.strides[Lhs], operands[Rhs]->buffer->value,
      offsets[Rhs], plan.strides[Rhs], bias ? bias->buffer->value : Value(),
      offsets[Bias], init, offsets[Output], plan.strides[Output], accumulates,
      gelu != nullptr,
      geluInput ? builder.getI64IntegerAttr(geluInput) : nullptr,
      options.tf32 && nn::getElementType(op.getLhs()).isF32());
  output.buffer->value = matmul.getResult(0);
  if (gelu)
    values[gelu] = pool.load(output.buffer, output.layout);
  output.layout.offset += geluInput;
  values[result] = pool.load(output.buffer, output.layout);
  return adds;
}

} // namespace shardwright::fuse
