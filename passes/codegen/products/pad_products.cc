#include "shardwright/dialects/nn/graph_builder.h"
#include "shardwright/dialects/nn/window_ops.h"
#include "shardwright/passes/codegen/products/loop_sum.h"
#include "shardwright/passes/codegen/products/passes.h"

using namespace mlir;

namespace shardwright {
using namespace nn;

#define GEN_PASS_DEF_PADPRODUCTSPASS
#include "shardwright/passes/codegen/products/passes.h.inc"

namespace {

/// Rows, columns and depth must all have this size. Each element that is copied
/// then takes part in as many multiplications.
constexpr int64_t kMinSize = 64;

Type withSize(Value like, int64_t dim, int64_t size) {
  SmallVector<int64_t> shape(getShape(like));
  shape[dim] = size;
  return getTensorType(like).clone(shape);
}

bool isWorthPadding(EinsumOp op) {
  // A padded copy of windows would live from one of their products to the next.
  if (op.getLhs().getDefiningOp<WindowsOp>())
    return false;
  auto [lhs, rhs, result] = op.getTerms();
  int64_t rows = 1, columns = 1, depth = 1;
  for (auto [letter, size] : llvm::zip_equal(lhs, getShape(op.getLhs()))) {
    if (rhs.contains(letter) && result.contains(letter))
      return false;
    (result.contains(letter) ? rows : depth) *= size;
  }
  for (auto [letter, size] : llvm::zip_equal(rhs, getShape(op.getRhs())))
    columns *= result.contains(letter) ? size : 1;
  return std::min({rows, columns, depth}) >= kMinSize;
}

class Padder {
public:
  explicit Padder(int64_t alignment) : alignment(alignment) {}

  void run(EinsumOp op) {
    auto [lhs, rhs, result] = op.getTerms();
    std::array<std::pair<StringRef, Value>, 3> matrices = {
        {{lhs, op.getLhs()}, {rhs, op.getRhs()}, {result, op.getResult()}}};
    int64_t multiple = std::max<int64_t>(
        alignment * 8 / getElementType(op.getLhs()).getIntOrFloatBitWidth(), 1);
    llvm::SmallDenseMap<char, int64_t> sizes;
    for (auto [term, value] : matrices) {
      size_t dim = getInnermost(value);
      if (int64_t size = getShape(value)[dim];
          size >= kMinSize && size % multiple != 0)
        sizes[term[dim]] = llvm::divideCeilSigned(size, multiple) * multiple;
    }

    for (OpOperand &operand : op->getOpOperands())
      for (auto [dim, letter] :
           llvm::enumerate(matrices[operand.getOperandNumber()].first))
        if (int64_t size = sizes.lookup(letter))
          operand.set(pad(operand.get(), static_cast<int64_t>(dim), size, op));
    for (auto [dim, letter] : llvm::enumerate(result))
      if (int64_t size = sizes.lookup(letter))
        growResult(op, static_cast<int64_t>(dim), size);
  }

private:
  /// The dimension that is likely to be adjacent in memory.
  static size_t getInnermost(Value value) {
    auto transpose = value.getDefiningOp<TransposeOp>();
    if (!transpose)
      return getRank(value) - 1;
    ArrayRef<int64_t> order = transpose.getPermutation();
    return llvm::max_element(order) - order.begin();
  }

  /// A concatenation, unlike `nn.pad`, lets the producer write in place.
  Value pad(Value value, int64_t dim, int64_t size, Operation *user) {
    if (Value known = padded.lookup({value, dim, size}))
      return known;
    OpBuilder builder(value.getParentBlock()->findAncestorOpInBlock(*user));
    GraphBuilder g(builder, user->getLoc());
    Value result;
    if (auto transpose = value.getDefiningOp<TransposeOp>()) {
      ArrayRef<int64_t> order = transpose.getPermutation();
      result = g.create<TransposeOp>(
          pad(transpose.getInput(), order[dim], size, user), order);
    } else {
      Value zeros =
          g.fill(withSize(value, dim, size - getShape(value)[dim]), 0);
      result = g.create<ConcatOp>(ValueRange{value, zeros}, dim);
    }
    return padded[{value, dim, size}] = result;
  }

  /// Gives `value` the new size, and its users a slice of the old one.
  static void grow(Value value, int64_t dim, int64_t size) {
    OpBuilder builder(value.getContext());
    builder.setInsertionPointAfterValue(value);
    int64_t old = getShape(value)[dim];
    value.setType(withSize(value, dim, size));
    auto slice = builder.create<SliceOp>(value.getLoc(), value, dim, 0, old, 1);
    value.replaceAllUsesExcept(slice, slice);
  }

  void growResult(EinsumOp op, int64_t dim, int64_t size) {
    std::optional<LoopSum> sum = LoopSum::of(op);
    if (!sum)
      return grow(op, dim, size);
    Type type = withSize(op, dim, size);
    OpOperand &initial = *sum->loop.getTiedLoopInit(sum->carried);
    initial.set(pad(initial.get(), dim, size, sum->loop));
    for (Value value : {Value(op.getResult()), Value(sum->carried),
                        Value(sum->add.getResult())})
      value.setType(type);
    grow(sum->loop.getTiedLoopResult(sum->carried), dim, size);
  }

  int64_t alignment;
  DenseMap<std::tuple<Value, int64_t, int64_t>, Value> padded;
};

struct PadProductsPass : impl::PadProductsPassBase<PadProductsPass> {
  using Base::Base;

  void runOnModule() override {
    Padder padder(alignment);
    getOperation().walk([&](EinsumOp op) {
      if (isWorthPadding(op))
        padder.run(op);
    });
  }
};

} // namespace
} // namespace shardwright
