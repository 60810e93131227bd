#include "shardwright/passes/sharding/partition/neighbours.h"

#include "shardwright/dialects/spmd/signature.h"
#include "shardwright/rules/rule_table.h"
#include "shardwright/rules/windows.h"

#include "mlir/IR/Builders.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;

namespace shardwright::spmd {

Value buildHalo(OpBuilder &builder, Location loc, const Mesh &mesh, Value input,
                const Halo &halo, bool picks, Value base) {
  const Window &window = halo.window;
  auto type = cast<RankedTensorType>(input.getType());
  SmallVector<int64_t> shape(type.getShape());
  int64_t count = getChunkSize(halo.count, halo.axes);
  shape[window.dim] = picks ? count : window.getLength(count);
  if (window.start == 0 && type.clone(shape) == type && !halo.whole &&
      (halo.axes.empty() ? !picks || window.stride == 1
                         : halo.count == halo.size && window.stride == 1))
    return input;
  return builder.create<HaloOp>(
      loc, type.clone(shape), input, mesh.getSymbol().getValue(),
      mesh.getListAttr(halo.axes), window.dim, halo.size, halo.count,
      window.start, window.stride, window.span, halo.whole, window.cyclic,
      picks, base || window.cyclic ? TypedAttr() : window.fill, base);
}

bool splitsWindow(const SplitOp &split) {
  return llvm::any_of(llvm::enumerate(*split.factors), [&](const auto &factor) {
    return !factor.value().empty() && split.rule->hasWindow(factor.index());
  });
}

static void explain(Value exchange, Operation *user, StringRef need) {
  exchange.getDefiningOp()->setDiscardableAttr(
      kCauseAttr,
      StringAttr::get(user->getContext(), getRuleName(user) + need));
}

/// Makes `halo`, whose input is the result of `inner`, read that op's input
/// instead, if that gives the same for no more bytes. A pad and then a slice
/// thus become one shift, where each alone would move the shards' bounds.
static bool lookThrough(const Mesh &mesh, HaloOp inner, Halo &halo,
                        Value &base) {
  Halo first = readHalo(mesh, inner);
  if (!inner.getPicks() || inner.getBase() || first.window.stride != 1 ||
      first.window.cyclic || halo.window.cyclic || halo.whole ||
      first.window.dim != halo.window.dim || first.axes != halo.axes)
    return false;
  // In the elements of `inner`'s result: what is read, and where its input is.
  int64_t begin = halo.window.start;
  int64_t end = begin + halo.window.getLength(halo.count);
  int64_t inputBegin = -first.window.start, inputEnd = inputBegin + first.size;
  if ((begin < 0 && inputBegin < 0) ||
      (end > halo.size && inputEnd > halo.size))
    return false;
  bool fills = begin < 0 || end > halo.size;
  bool innerFills = std::max<int64_t>(begin, 0) < inputBegin ||
                    std::min(end, halo.size) > inputEnd;
  if (fills && innerFills && (base || halo.window.fill != first.window.fill))
    return false;

  Halo joint = halo;
  joint.window.start += first.window.start;
  joint.size = first.size;
  joint.whole = first.whole;
  int64_t apart = planHalo(halo).countSent() +
                  (inner->hasOneUse() ? planHalo(first).countSent() : 0);
  if (planHalo(joint).countSent() > apart)
    return false;
  if (!fills) {
    joint.window.fill = first.window.fill;
    base = nullptr;
  }
  halo = joint;
  return true;
}

namespace {

/// Builds the halos of one op's operands.
class HaloWriter {
public:
  HaloWriter(const Mesh &mesh, const SplitOp &split)
      : mesh(mesh), split(split), builder(split.op) {}

  Value write(unsigned operand, bool picks = false, Value base = nullptr) {
    const TensorFactors &tensor = split.rule->tensors[operand];
    Value value = split.op->getOperand(operand);
    for (const Window &window : tensor.windows) {
      unsigned factor = tensor.dims[window.dim].front();
      const Axes &axes = (*split.factors)[factor];
      Halo halo{window, tensor.type.getDimSize(window.dim),
                split.rule->factors[factor].size, axes,
                !axes.empty() &&
                    split.layouts[operand]->dims[window.dim].empty()};
      if (auto inner = value.getDefiningOp<HaloOp>();
          inner && inner->getBlock() == split.op->getBlock() &&
          lookThrough(mesh, inner, halo, base)) {
        value = inner.getInput();
        bypassed.insert(inner);
      }
      Value covered = buildHalo(builder, split.op->getLoc(), mesh, value, halo,
                                picks, base);
      if (covered != value)
        explain(covered, split.op, " needs elements of other shards");
      value = covered;
    }
    return value;
  }

  void eraseUnused() {
    for (Operation *halo : bypassed)
      if (halo->use_empty())
        halo->erase();
  }

private:
  const Mesh &mesh;
  const SplitOp &split;
  OpBuilder builder;
  llvm::SmallSetVector<Operation *, 2> bypassed;
};

} // namespace

static void addCarries(const Mesh &mesh, const SplitOp &split) {
  OpBuilder builder(split.op->getContext());
  builder.setInsertionPointAfter(split.op);
  for (auto [result, tensor] :
       llvm::zip(split.op->getResults(), split.rule->results())) {
    Value value = result;
    for (auto [dim, factors] : llvm::enumerate(tensor.dims)) {
      if (factors.size() != 1)
        continue;
      const Factor &factor = split.rule->factors[factors.front()];
      const Axes &axes = (*split.factors)[factors.front()];
      if (factor.scan == Scan::None || axes.empty())
        continue;
      auto carry = builder.create<CarryOp>(
          split.op->getLoc(), value, mesh.getSymbol().getValue(),
          mesh.getListAttr(axes), split.rule->reduction, dim, factor.size,
          factor.scan == Scan::Reverse);
      explain(carry, split.op, " needs the totals of other shards");
      value.replaceAllUsesExcept(carry, carry);
      value = carry;
    }
  }
}

void exchangeEdges(const Mesh &mesh, const SplitOp &split) {
  addCarries(mesh, split);
  if (!splitsWindow(split))
    return;
  HaloWriter halos(mesh, split);
  for (auto [index, tensor] : llvm::enumerate(split.rule->operands())) {
    split.op->setOperand(index, halos.write(index));
    for (const Window &window : tensor.windows)
      for (StringAttr name : window.startAttrs)
        clearWindowAttr(split.op, name);
  }
  halos.eraseUnused();
}

void replaceByHalos(const Mesh &mesh, const SplitOp &split) {
  HaloWriter halos(mesh, split);
  Value copy;
  for (unsigned operand : llvm::reverse(llvm::seq(split.rule->numOperands)))
    if (!split.rule->tensors[operand].dims.empty())
      copy = halos.write(operand, /*picks=*/true, copy);
  split.op->getResult(0).replaceAllUsesWith(copy);
  split.op->erase();
  halos.eraseUnused();
}

} // namespace shardwright::spmd
