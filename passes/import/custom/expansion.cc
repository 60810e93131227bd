// The parts of a custom op are its body, unless the factor of its `merge`
// clause is split. Take the 4 largest of [8, 1001@x] on two devices. The
// operand is padded to 1002, each device applies the op to its [8, 501] in a
// `spmd.manual`, and the op runs once more on the [8, 2 * 4] that they give.

#include "shardwright/passes/import/custom/expansion.h"

#include "shardwright/dialects/nn/graph_builder.h"
#include "shardwright/dialects/spmd/interfaces.h"
#include "shardwright/dialects/spmd/manual_ops.h"
#include "shardwright/dialects/spmd/position.h"
#include "shardwright/dialects/spmd/signature.h"
#include "shardwright/passes/import/custom/body.h"
#include "shardwright/passes/import/custom/rule_text.h"
#include "shardwright/rules/pairs.h"

#include "mlir/IR/OwningOpRef.h"

using namespace mlir;
using namespace shardwright::spmd;

namespace shardwright::nn {
namespace {

using Values = SmallVector<Value>;

class Merger {
public:
  Merger(OpBuilder &builder, CustomOp op, const OpRule &rule, unsigned factor)
      : g(builder, op.getLoc()), op(op), rule(rule), factor(factor),
        pairs(llvm::cantFail(findMergedPairs(rule, factor))) {}

  /// Builds nothing if the factor is not split, or the body cannot be resized.
  Values build() {
    auto pin =
        op.getOperand(pairs.front().operand).getDefiningOp<ConstraintOp>();
    if (!pin)
      return {};
    mesh = pin.getSharding().getMesh();
    Mesh devices = *Mesh::lookup(pin, mesh);
    // Per-device code is over whole axes.
    axes = pin.getSharding().getDims()[pairs.front().dim].getAxes().take_while(
        [&](AxisAttr axis) {
          return axis.isWhole() && !devices.isSerial(devices.resolve(axis));
        });
    shards = getGroupSize(devices.resolve(axes));
    picks = countPicks(pairs.front());
    chunk = std::max(llvm::divideCeilSigned(rule.factors[factor].size, shards),
                     picks);
    if (shards == 1 || picks == 0 || op->getParentOfType<ManualOp>() ||
        llvm::any_of(pairs, [&](auto p) { return countPicks(p) != picks; }) ||
        !canResize(chunk) || !canResize(shards * picks))
      return {};
    return apply(g, applyToShards(), shards * picks)->getResults();
  }

  /// The op on `operands`, whose merged factor is whole and has `size`. Its
  /// body is yet to be resized.
  CustomOp copy(GraphBuilder &at, ValueRange operands, int64_t size) {
    OpRule whole = rule;
    whole.factors[factor].kind = FactorKind::Whole;
    whole.factors[factor].size = size;
    auto copied = cast<CustomOp>(at.builder.clone(*op));
    copied->setOperands(operands);
    copied.setOpRule(writeCustomRule(whole));
    copied.walk([](Operation *x) { x->removeDiscardableAttr(kShardingAttr); });
    return copied;
  }

private:
  int64_t countPicks(const MergedPair &pair) const {
    return pair.keepsDim ? rule.tensors[pair.result].type.getDimSize(pair.dim)
                         : 1;
  }

  static LogicalResult resize(CustomOp copied) {
    RuleCache rules(copied);
    return copied.getReference().empty() ? success()
                                         : resizeBody(copied, rules);
  }

  CustomOp apply(GraphBuilder &at, ValueRange operands, int64_t size) {
    CustomOp copied = copy(at, operands, size);
    (void)resize(copied);
    return copied;
  }

  bool canResize(int64_t size) {
    ScopedDiagnosticHandler quiet(op.getContext(),
                                  [](Diagnostic &) { return success(); });
    Block stand;
    Values operands(op.getOperands());
    for (const MergedPair &pair : pairs) {
      Value &operand = operands[pair.operand];
      operand = stand.addArgument(
          resizeDim(getTensorType(operand), pair.dim, size), g.loc);
    }
    OwningOpRef<CustomOp> trial = copy(g, operands, size);
    return succeeded(resize(*trial));
  }

  Attribute getSharding(Value value, std::optional<unsigned> split) const {
    SmallVector<DimShardingAttr> dims;
    for (int64_t dim : llvm::seq(getRank(value)))
      dims.push_back(DimShardingAttr::get(
          op->getContext(),
          split && dim == *split ? axes : ArrayRef<AxisAttr>(),
          /*open=*/false, /*priority=*/0));
    return ShardingAttr::get(mesh, dims);
  }

  /// The op's operands, with the shards' results in place of the split ones.
  Values applyToShards() {
    Values operands(op.getOperands());
    SmallVector<Attribute> ins, outs;
    SmallVector<Type> local(op.getOperandTypes()), types;
    for (Value operand : operands)
      ins.push_back(getSharding(operand, std::nullopt));
    for (const MergedPair &pair : pairs) {
      Value &x = operands[pair.operand];
      x = g.make<PadOp>(x, pair.dim, 0, shards * chunk - getShape(x)[pair.dim],
                        rule.tensors[pair.operand].fill);
      outs.push_back(ins[pair.operand] = getSharding(x, pair.dim));
      local[pair.operand] = resizeDim(getTensorType(x), pair.dim, chunk);
      types.push_back(resizeDim(getTensorType(x), pair.dim, shards * picks));
    }
    auto manual = g.create<ManualOp>(
        types, AxisListAttr::get(op.getContext(), axes), mesh, operands,
        g.builder.getArrayAttr(ins), g.builder.getArrayAttr(outs));

    OpBuilder builder(op.getContext());
    Block *body =
        builder.createBlock(&manual.getRegion(), {}, local,
                            SmallVector<Location>(local.size(), g.loc));
    GraphBuilder inside(builder, g.loc);
    Values results = apply(inside, body->getArguments(), chunk)->getResults();
    for (auto [pair, result, all] :
         llvm::zip_equal(pairs, results, manual.getResults())) {
      if (!pair.keepsDim)
        result = inside.unsqueeze(result, pair.dim);
      operands[pair.operand] = all;
    }
    inside.create<spmd::YieldOp>(results);
    return operands;
  }

  GraphBuilder g;
  CustomOp op;
  const OpRule &rule;
  unsigned factor;
  SmallVector<MergedPair> pairs;
  FlatSymbolRefAttr mesh;
  ArrayRef<AxisAttr> axes;
  /// Each of `shards` devices turns `chunk` elements into `picks`.
  int64_t shards = 1, chunk = 0, picks = 0;
};

struct CustomExpansion
    : ExpandOpInterface::ExternalModel<CustomExpansion, CustomOp> {
  Values expand(Operation *any, OpBuilder &builder) const {
    auto op = cast<CustomOp>(any);
    // The body is written for whole tensors.
    if (Position(op).isSplit())
      return {};
    RuleCache rules(op);
    const OpRule *rule =
        isPartitioned(op) ? nullptr : rules.lookup(op).value_or(nullptr);
    for (unsigned index = 0; rule && index < rule->factors.size(); ++index) {
      const Factor &factor = rule->factors[index];
      if (!factor.merges || factor.kind != FactorKind::Expand)
        continue;
      Merger merger(builder, op, *rule, index);
      if (Values results = merger.build(); !results.empty())
        return results;
      GraphBuilder g(builder, op.getLoc());
      if (op.getReference().empty())
        return merger.copy(g, op.getOperands(), factor.size)->getResults();
    }
    return op.cloneBody(builder);
  }
};

} // namespace

void registerCustomExpansion(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, NNDialect *) {
    CustomOp::attachInterface<CustomExpansion>(*context);
  });
}

} // namespace shardwright::nn
