#include "shardwright/dialects/spmd/signature.h"
#include "shardwright/passes/common/annotations.h"
#include "shardwright/passes/sharding/layouts/data_flow.h"
#include "shardwright/passes/sharding/partition/agreement.h"
#include "shardwright/passes/sharding/partition/inline_manual.h"
#include "shardwright/passes/sharding/partition/neighbours.h"
#include "shardwright/passes/sharding/partition/passes.h"
#include "shardwright/passes/sharding/partition/split_op.h"
#include "shardwright/rules/adapt/interface.h"
#include "shardwright/rules/rule_table.h"

#include "mlir/IR/Builders.h"

#include <map>

using namespace mlir;

namespace shardwright::spmd {

#define GEN_PASS_DEF_LOCALSHAPESPASS
#include "shardwright/passes/sharding/partition/passes.h.inc"

namespace {

/// Checks the whole module before it changes any of it.
class Partitioner {
public:
  Partitioner(MeshOp mesh, RuleCache &rules) : layouts(mesh), rules(rules) {}

  LogicalResult check(FunctionOpInterface function) {
    return failure(
        function.getFunctionBody()
            .walk([&](Operation *op) -> WalkResult { return checkOp(op); })
            .wasInterrupted());
  }

  void rewrite(ArrayRef<FunctionOpInterface> functions) {
    for (FunctionOpInterface function : functions) {
      rewriteSignature(function);
      function.walk([&](Operation *op) { rewriteTypes(op); });
    }
    for (SplitOp &split : splitOps) {
      if (split.rule->copies && splitsWindow(split)) {
        replaceByHalos(layouts.getMesh(), split);
        split.op = nullptr;
        continue;
      }
      exchangeEdges(layouts.getMesh(), split);
      adaptToShards(layouts, split);
    }
    for (const SplitOp &split : splitOps)
      if (auto op = dyn_cast_if_present<AdaptOpInterface>(split.op))
        letOpAdapt(op, split);
    manualOps.inlineAll();
  }

private:
  LogicalResult disagree(Operation *op, const Twine &problem) {
    InFlightDiagnostic error = op->emitOpError(problem);
    error.attachNote()
        << "--spmd-partition inserts the collectives that are missing";
    return error;
  }

  LogicalResult checkOp(Operation *op) {
    if (isa<ConstraintOp, ReshardOp>(op))
      return disagree(op, "has not been turned into collectives");
    if (auto manual = dyn_cast<ManualOp>(op))
      return manualOps.add(manual)
                 ? success()
                 : disagree(op, "needs its tensors in other shardings");
    if (isLayoutOp(op) && !isManualCollective(op)) {
      if (op->getNumOperands() == 0 || isa<YieldOp>(op) ||
          changesLayoutAsSaid(layouts.getMesh(), op,
                              *layouts.read(op->getOperand(0)),
                              *layouts.read(op->getResult(0))))
        return success();
      return op->emitOpError(
          "does not lead from its operand's sharding to its result's");
    }
    FailureOr<const OpRule *> rule = rules.lookup(op);
    if (failed(rule))
      return failure();
    return *rule ? checkWithRule(op, **rule) : checkWithoutRule(op);
  }

  LogicalResult checkWithRule(Operation *op, const OpRule &rule) {
    SplitOp split{op, &rule};
    for (unsigned tensor = 0; tensor < rule.tensors.size(); ++tensor)
      split.layouts.push_back(rule.tensors[tensor].type
                                  ? layouts.read(getTensor(op, tensor))
                                  : nullptr);
    auto [entry, isNew] = splits.try_emplace({&rule, split.layouts});
    if (isNew)
      entry->second = findFactorAxes(layouts.getMesh(), rule, split.layouts);
    const std::optional<FactorAxes> &factors = entry->second;
    if (!factors)
      return disagree(op, "has shardings that its rule does not allow");
    // What an op builds for itself would not end up inside the loop.
    auto isSerial = [&](Axis axis) { return layouts.getMesh().isSerial(axis); };
    if (isa<AdaptOpInterface>(op) &&
        llvm::any_of(*factors, [&](const Axes &axes) {
          return llvm::any_of(axes, isSerial);
        }))
      return op->emitOpError("cannot be split into microbatches or tiles");
    split.factors = &*factors;
    if (llvm::any_of(*factors, [](const Axes &axes) { return !axes.empty(); }))
      splitOps.push_back(std::move(split));
    return success();
  }

  /// Tensors that pass through keep their layout; all others are replicated.
  LogicalResult checkWithoutRule(Operation *op) {
    DenseSet<OpOperand *> passed;
    bool agrees = true;
    auto agreesWithResult = [&](Value value, FunctionOpInterface function,
                                unsigned index) {
      auto type = dyn_cast<RankedTensorType>(value.getType());
      return !type ||
             layouts.read(value) ==
                 layouts.read(getResultSharding(function, index), type);
    };
    for (const Flow &flow : getFlows(op, symbols)) {
      passed.insert(flow.source);
      for (Value target : flow.targets)
        agrees &= layouts.read(target) == layouts.read(flow.source->get());
    }
    FunctionOpInterface returning = getReturningFunction(op);
    for (OpOperand &operand : op->getOpOperands())
      if (returning)
        agrees &= agreesWithResult(operand.get(), returning,
                                   operand.getOperandNumber());
      else if (isTensor(operand.get()) && !passed.contains(&operand))
        agrees &= layouts.read(operand.get())->isReplicated();
    FunctionOpInterface callee = getCallee(op, symbols);
    for (OpResult result : op->getResults())
      if (callee)
        agrees &= agreesWithResult(result, callee, result.getResultNumber());
      else if (isTensor(result) && !isControlFlow(op))
        agrees &= layouts.read(result)->isReplicated();
    if (op->getNumRegions() > 0)
      for (Value value : getValuesWithoutFlow(op, symbols))
        agrees &= layouts.read(value)->isReplicated();
    return agrees ? success()
                  : disagree(op, "needs its tensors in other shardings");
  }

  Type getLocalType(Type type, ShardingAttr sharding) {
    auto tensor = dyn_cast<RankedTensorType>(type);
    if (!tensor || !sharding)
      return type;
    Type &local = localTypes[{type, sharding}];
    if (!local)
      local = tensor.clone(
          layouts.read(sharding, tensor)->getLocalShape(tensor.getShape()));
    return local;
  }

  /// Records a tensor's closed sharding and global shape, and gives its local
  /// type.
  Type describeShard(DictionaryAttr &attrs, Type type, ShardingAttr sharding) {
    auto tensor = dyn_cast<RankedTensorType>(type);
    if (!tensor)
      return type;
    NamedAttrList list(attrs);
    list.set(kShardingAttr, layouts.getAttr(layouts.read(sharding, tensor)));
    list.set(kGlobalShapeAttr,
             DenseI64ArrayAttr::get(type.getContext(), tensor.getShape()));
    attrs = list.getDictionary(type.getContext());
    return getLocalType(type, sharding);
  }

  void rewriteSignature(FunctionOpInterface function) {
    SmallVector<DictionaryAttr> argumentAttrs, resultAttrs;
    function.getAllArgAttrs(argumentAttrs);
    function.getAllResultAttrs(resultAttrs);
    SmallVector<Type> arguments, results;
    for (auto [argument, attrs] :
         llvm::zip(function.getArguments(), argumentAttrs)) {
      arguments.push_back(
          describeShard(attrs, argument.getType(), getSharding(argument)));
      argument.setType(arguments.back());
    }
    for (auto [index, type, attrs] :
         llvm::enumerate(function.getResultTypes(), resultAttrs))
      results.push_back(
          describeShard(attrs, type, getResultSharding(function, index)));
    function.setType(function.cloneTypeWith(arguments, results));
    function.setAllArgAttrs(argumentAttrs);
    function.setAllResultAttrs(resultAttrs);
    function->setDiscardableAttr(kPartitionedAttr,
                                 UnitAttr::get(function.getContext()));
  }

  void rewriteTypes(Operation *op) {
    if (isa<FunctionOpInterface>(op))
      return;
    auto localize = [&](ValueRange values) {
      for (Value value : values)
        value.setType(getLocalType(value.getType(), getSharding(value)));
    };
    localize(op->getResults());
    op->removeDiscardableAttr(kShardingAttr);
    if (op->getNumRegions() == 0)
      return;
    for (Region &region : op->getRegions())
      localize(region.getArguments());
    op->removeDiscardableAttr(kRegionShardingsAttr);
  }

  void letOpAdapt(AdaptOpInterface op, const SplitOp &split) {
    setPosition(layouts, split);
    Block *block = op->getBlock();
    Operation *before = op->getPrevNode(), *after = op->getNextNode();
    OpBuilder builder(op);
    op.adaptToShards(builder);
    if (split.rule->positional)
      return;
    // The op itself may be gone.
    for (Operation *made = before ? before->getNextNode() : &block->front();
         made != after; made = made->getNextNode())
      made->removeDiscardableAttr(kPositionAttr);
  }

  LayoutTable layouts;
  ManualInliner manualOps{layouts};
  RuleCache &rules;
  SymbolTableCollection symbols;
  std::map<std::pair<const OpRule *, SmallVector<const Layout *, 4>>,
           std::optional<FactorAxes>>
      splits;
  std::vector<SplitOp> splitOps;
  DenseMap<std::pair<Type, Attribute>, Type> localTypes;
};

struct LocalShapesPass : impl::LocalShapesPassBase<LocalShapesPass> {
  void runOnModule() override {
    FailureOr<MeshOp> mesh = getModuleMesh(getOperation());
    if (failed(mesh))
      return signalPassFailure();
    Partitioner partitioner(*mesh, getAnalysis<RuleCache>());
    SmallVector<FunctionOpInterface> functions =
        getGlobalFunctions(getOperation());
    for (FunctionOpInterface function : functions)
      if (failed(partitioner.check(function)))
        return signalPassFailure();
    partitioner.rewrite(functions);
  }
};

} // namespace
} // namespace shardwright::spmd
