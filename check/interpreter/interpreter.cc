#include "shardwright/check/interpreter/interpreter.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "shardwright/check/interpreter/collectives.h"
#include "shardwright/check/interpreter/core_ops.h"
#include "shardwright/check/interpreter/elementwise.h"
#include "shardwright/check/interpreter/runs_of_rows.h"
#include "shardwright/check/interpreter/upstream_ops.h"
#include "shardwright/dialects/nn/custom_ops.h"
#include "shardwright/dialects/nn/elementwise_ops.h"
#include "shardwright/dialects/nn/layout_ops.h"
#include "shardwright/dialects/spmd/ops.h"
#include "shardwright/dialects/spmd/signature.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace shardwright::interpreter {
namespace {

using Values = std::vector<Shards>;

class Machine {
public:
  Machine(const Ranks &ranks, Arithmetic arithmetic)
      : ranks(ranks), arithmetic(arithmetic) {}

  /// Returns the operands of the block's terminator.
  FailureOr<Values> run(Block &block, Values arguments) {
    define(block.getArguments(), std::move(arguments));
    for (Operation &op : block.without_terminator()) {
      FailureOr<Values> results = evaluate(&op);
      if (failed(results))
        return failure();
      define(op.getResults(), std::move(*results));
    }
    return read(block.getTerminator()->getOperands());
  }

  std::vector<Operation *> takeCollectives() { return std::move(collectives); }

private:
  using LocalFunction =
      function_ref<FailureOr<Tensor>(ArrayRef<const Tensor *>)>;

  void define(ValueRange names, Values contents) {
    for (auto [name, shards] : llvm::zip_equal(names, contents)) {
      for (Tensor &shard : shards)
        shard.narrow(arithmetic);
      values[name] = std::move(shards);
    }
  }

  Values read(ValueRange names) const {
    Values contents;
    for (Value name : names)
      contents.push_back(values.at(name));
    return contents;
  }

  FailureOr<Values> evaluate(Operation *op) {
    if (spmd::isCollective(op))
      return communicate(op);
    if (!op->isRegistered())
      return op->emitOpError("cannot be run; give it a body in a rule file");
    if (isUpstreamOp(op))
      return evaluateUpstream(op);
    return llvm::TypeSwitch<Operation *, FailureOr<Values>>(op)
        .Case<scf::IfOp, scf::ForOp, scf::WhileOp, spmd::AxisIndexOp,
              nn::CheckOp, nn::KernelCallOp>(
            [&](auto typed) { return execute(typed); })
        .Case([&](spmd::BarrierOp) { return read(op->getOperands()); })
        .Case([&](nn::ElementwiseOpInterface) {
          ElementwiseBody body(op);
          return onEachRank(
              op, [&](auto x) { return body.evaluate(x, arithmetic); });
        })
        .Default([&](Operation *) {
          return onEachRank(op, [&](auto x) { return evaluateCoreOp(op, x); });
        });
  }

  FailureOr<Values> onEachRank(Operation *op, LocalFunction function) {
    Values results(1);
    for (int64_t rank = 0; rank < ranks.size(); ++rank) {
      FailureOr<Tensor> result =
          function(llvm::map_to_vector(op->getOperands(), [&](Value operand) {
            return &values.at(operand)[rank];
          }));
      if (failed(result))
        return failure();
      results[0].push_back(std::move(*result));
    }
    return results;
  }

  FailureOr<Values> evaluateUpstream(Operation *op) {
    Values results(op->getNumResults());
    for (int64_t rank = 0; rank < ranks.size(); ++rank) {
      FailureOr<std::vector<Tensor>> local = evaluateUpstreamOp(
          op, [&](Value v) -> const Tensor & { return values.at(v)[rank]; },
          arithmetic);
      if (failed(local))
        return failure();
      for (auto [shards, shard] : llvm::zip(results, *local))
        shards.push_back(std::move(shard));
    }
    return results;
  }

  FailureOr<Values> communicate(Operation *op) {
    collectives.push_back(op);
    const Shards &input = values.at(op->getOperand(0));
    auto ragged = dyn_cast<spmd::RaggedAllToAllOp>(op);
    FailureOr<Shards> result =
        ragged ? exchangeRuns(ragged, input, values.at(ragged.getSent()),
                              values.at(ragged.getReceived()), ranks)
               : evaluateCollective(op, input, ranks);
    if (failed(result))
      return failure();
    return Values{std::move(*result)};
  }

  /// The integer that steers `op`, which all ranks must agree on.
  FailureOr<int64_t> agreeOn(Operation *op, Value value) const {
    const Shards &shards = values.at(value);
    for (auto [rank, shard] : llvm::enumerate(shards))
      if (shard.elements != shards[0].elements)
        return op->emitOpError("takes different paths on ranks 0 and ") << rank;
    return shards[0].elements[0].asInt();
  }

  FailureOr<Values> execute(scf::IfOp op) {
    FailureOr<int64_t> condition = agreeOn(op, op.getCondition());
    if (failed(condition))
      return failure();
    Region &region = *condition ? op.getThenRegion() : op.getElseRegion();
    return region.empty() ? Values() : run(region.front(), {});
  }

  FailureOr<Values> execute(scf::ForOp op) {
    FailureOr<int64_t> begin = agreeOn(op, op.getLowerBound());
    FailureOr<int64_t> end = agreeOn(op, op.getUpperBound());
    FailureOr<int64_t> step = agreeOn(op, op.getStep());
    if (failed(begin) || failed(end) || failed(step))
      return failure();
    FailureOr<Values> carried = read(op.getInitArgs());
    for (int64_t i = *begin; i < *end && succeeded(carried); i += *step) {
      Tensor counter(op.getInductionVar().getType(), Scalar::ofInt(i));
      carried->insert(carried->begin(), Shards(ranks.size(), counter));
      carried = run(*op.getBody(), std::move(*carried));
    }
    return carried;
  }

  FailureOr<Values> execute(scf::WhileOp op) {
    FailureOr<Values> carried = read(op.getInits());
    while (succeeded(carried)) {
      carried = run(*op.getBeforeBody(), std::move(*carried));
      if (failed(carried))
        break;
      FailureOr<int64_t> again =
          agreeOn(op, op.getConditionOp().getCondition());
      if (failed(again))
        break;
      carried->erase(carried->begin());
      if (!*again)
        return carried;
      carried = run(*op.getAfterBody(), std::move(*carried));
    }
    return failure();
  }

  FailureOr<Values> execute(spmd::AxisIndexOp op) const {
    Values results(1);
    for (int64_t rank = 0; rank < ranks.size(); ++rank)
      results[0].emplace_back(
          op.getType(), Scalar::ofInt(ranks.position(rank, op.getAxis())));
    return results;
  }

  FailureOr<Values> execute(nn::KernelCallOp op) const {
    if (op.getReferences().size() != op.getNumResults())
      return emitError(op.getLoc())
             << "'" << op.getOpName() << "' has no body to interpret";
    return read(op.getReferences());
  }

  FailureOr<Values> execute(nn::CheckOp op) const {
    for (auto [rank, shard] : llvm::enumerate(values.at(op.getCondition())))
      if (llvm::is_contained(shard.elements, Scalar()))
        return emitError(op.getLoc())
               << op.getMessage() << " (on rank " << rank << ")";
    return Values();
  }

  const Ranks &ranks;
  Arithmetic arithmetic;
  DenseMap<Value, Shards> values;
  std::vector<Operation *> collectives;
};

} // namespace

FailureOr<Execution> interpret(func::FuncOp function,
                               ArrayRef<Tensor> arguments,
                               Arithmetic arithmetic) {
  Ranks ranks(function->getParentOfType<ModuleOp>());
  Values inputs;
  for (auto [index, whole] : llvm::enumerate(arguments)) {
    inputs.push_back(
        ranks.split(whole, function.getArgAttrOfType<spmd::ShardingAttr>(
                               index, spmd::kShardingAttr)));
    BlockArgument argument = function.getArgument(index);
    if (ArrayRef(inputs.back()[0].shape) !=
        cast<ShapedType>(argument.getType()).getShape())
      return emitError(argument.getLoc(), "argument ")
             << index << " has a local shape that its sharding does not give";
  }

  Machine machine(ranks, arithmetic);
  FailureOr<Values> outputs = machine.run(function.front(), std::move(inputs));
  if (failed(outputs))
    return failure();

  Execution execution{.collectives = machine.takeCollectives()};
  for (auto [index, shards] : llvm::enumerate(*outputs)) {
    auto emitError = [&] {
      return function.emitError("result ") << index << " ";
    };
    auto sharding = function.getResultAttrOfType<spmd::ShardingAttr>(
        index, spmd::kShardingAttr);
    if (sharding && !sharding.getPartial().empty())
      return emitError() << "is left partial";
    RankedTensorType type = getGlobalType(function.getResultTypes()[index],
                                          function.getResultAttrDict(index));
    FailureOr<Tensor> whole =
        ranks.join(shards, type.getShape(), sharding, emitError);
    if (failed(whole))
      return failure();
    execution.results.push_back(std::move(*whole));
  }
  return execution;
}

RankedTensorType getGlobalType(Type local, DictionaryAttr attributes) {
  auto type = cast<RankedTensorType>(local);
  auto shape = attributes
                   ? attributes.getAs<DenseI64ArrayAttr>(spmd::kGlobalShapeAttr)
                   : nullptr;
  return shape ? type.clone(shape.asArrayRef()) : type;
}

} // namespace shardwright::interpreter
