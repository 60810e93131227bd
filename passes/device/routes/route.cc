// Decides which ops are computed at the experts. In
//
//   %h = nn.routed_einsum "th,eih->tki" %x, %up by "tk->e" %ids
//   %a = nn.mul (nn.silu %h), %weights
//   %y = nn.routed_einsum "tki,ehi->th" %a, %down by "tk->e" %ids
//
// %h is made as rows, and is then *away*. An op that treats the rows of a value
// that is away one by one follows it, and its other operands, here %weights,
// are sent after it. Only %y comes back. Any other user gets the value brought
// back, so this choice changes what is sent and never a result.

#include "shardwright/dialects/nn/custom_ops.h"
#include "shardwright/dialects/nn/neural_ops.h"
#include "shardwright/dialects/spmd/ops.h"
#include "shardwright/dialects/spmd/signature.h"
#include "shardwright/passes/common/annotations.h"
#include "shardwright/passes/device/routes/grouped.h"
#include "shardwright/passes/device/routes/passes.h"
#include "shardwright/passes/device/routes/variation.h"

#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/TypeSwitch.h"

#include <list>

using namespace mlir;

namespace shardwright::nn {

#define GEN_PASS_DEF_ROUTEPASS
#include "shardwright/passes/device/routes/passes.h.inc"

namespace {

bool isEmpty(Value value) { return getTensorType(value).getNumElements() == 0; }

/// One number for each slot is brought back at once, or the router's gradient
/// would follow it op by op.
bool isWide(Value value, const Routing &routing) {
  return getTensorType(value).getNumElements() >
         getTensorType(routing.getKey().ids).getNumElements();
}

/// Whether each row of the op's results follows from that row of its operands.
bool treatsRowsApart(Operation *op, const Routing &routing,
                     const spmd::Mesh &mesh) {
  int64_t leading = routing.getLeadingRank();
  auto keepsLeading = [&](ArrayRef<int64_t> dims) {
    return dims.take_front(leading) == ArrayRef(getDimRange(0, leading));
  };
  auto isFeature = [&](auto dim) {
    return std::cmp_greater_equal(dim, leading);
  };
  auto sparesExperts = [&](spmd::AxisListAttr axes) {
    return llvm::none_of(mesh.resolve(axes), [&](spmd::Axis axis) {
      return overlapsAny(axis, routing.getKey().expertAxes);
    });
  };
  return TypeSwitch<Operation *, bool>(op)
      .Case<ElementwiseOpInterface, ReshapeOp, spmd::BarrierOp, DropoutGradOp>(
          [](auto) { return true; })
      .Case<SliceOp, PadOp, ConcatOp, SoftmaxOp, SoftmaxGradOp>(
          [&](auto typed) { return isFeature(typed.getDim()); })
      .Case([&](BroadcastOp op) { return keepsLeading(op.getDims()); })
      .Case([&](TransposeOp op) { return keepsLeading(op.getPermutation()); })
      .Case([&](ReduceOp op) { return llvm::all_of(op.getDims(), isFeature); })
      .Case([&](spmd::MakePartialOp op) { return sparesExperts(op.getAxes()); })
      .Case<spmd::AllSliceOp, spmd::FillPaddingOp>([&](auto typed) {
        return isFeature(typed.getDim()) && sparesExperts(typed.getAxes());
      })
      .Default([](Operation *) { return false; });
}

/// Rewrites the routed products of one block, and the ops that follow them.
class Router {
public:
  Router(const spmd::Mesh &mesh, bool isStatic)
      : mesh(mesh), isStatic(isStatic), variation(mesh) {}

  void run(Block &block) {
    for (Operation &op : block) {
      OpBuilder builder(&op);
      GraphBuilder g(builder, op.getLoc());
      if (auto product = dyn_cast<RoutedEinsumOp>(op))
        lower(g, product);
      else if (const Routing *routing = findRouting(&op))
        follow(g, &op, *routing);
    }
    // Last first, so that only the users that stayed behind are left.
    for (Operation *op : llvm::reverse(replaced)) {
      Value result = op->getResult(0);
      if (!result.use_empty()) {
        OpBuilder builder(op);
        GraphBuilder g(builder, op->getLoc());
        const Routing &routing = *away.at(result);
        result.replaceAllUsesWith(routing.complete(
            g, routing.bringBack(g, rows.at({&routing, result}),
                                 /*sumsSlots=*/false)));
      }
      op->erase();
    }
  }

private:
  const Routing &getRouting(GraphBuilder &g, RoutedEinsumOp op) {
    RouteKey key = RouteKey::of(op, mesh);
    std::list<Routing> &known = routings[key.ids];
    auto found = llvm::find_if(
        known, [&](const Routing &routing) { return routing.getKey() == key; });
    return found != known.end() ? *found
                                : known.emplace_back(g, mesh, key, isStatic);
  }

  /// The rows of `x`, which is `[tokens..., slots, features...]` or broadcasts
  /// to `leading` dimensions like those.
  Value getRows(GraphBuilder &g, const Routing &routing, Value x,
                int64_t rank) {
    if (Value known = rows.lookup({&routing, x});
        known && getRank(known) == rank)
      return known;
    Shape shape(rank - getRank(x), 1);
    llvm::append_range(shape, getShape(x));
    return rows[{&routing, x}] = send(g, routing, x, shape);
  }

  /// Sends `x`, viewed in `shape`. A repeated element is sent once, if at all.
  Value send(GraphBuilder &g, const Routing &routing, Value x, Shape shape) {
    RankedTensorType type = routing.getRowsType(getTensorType(x).clone(shape));
    if (auto constant = x.getDefiningOp<ConstantOp>();
        constant && constant.isScalar())
      return g.create<ConstantOp>(type, constant.getValue());
    if (auto broadcast = x.getDefiningOp<BroadcastOp>();
        broadcast && std::ssize(shape) == getRank(x)) {
      Shape input(shape.size(), 1);
      for (auto [dim, size] :
           llvm::zip_equal(broadcast.getDims(), getShape(broadcast.getInput())))
        input[dim] = size;
      return g.make<BroadcastOp>(send(g, routing, broadcast.getInput(), input),
                                 type.getShape());
    }
    x = g.reshape(x, shape);
    llvm::copy(getShape(routing.getKey().ids).drop_back(), shape.begin());
    return routing.send(g, g.make<BroadcastOp>(x, shape));
  }

  void replace(Operation *op, Value replacement) {
    op->getResult(0).replaceAllUsesWith(replacement);
    replaced.push_back(op);
  }

  void leaveAway(Operation *op, const Routing &routing, Value result) {
    away[op->getResult(0)] = &routing;
    rows[{&routing, op->getResult(0)}] = result;
    replaced.push_back(op);
  }

  void lower(GraphBuilder &g, RoutedEinsumOp op) {
    if (llvm::any_of(op->getOperands(), isEmpty) || isEmpty(op))
      return replace(op, g.fill(op.getType(), 0));
    const Routing &routing = getRouting(g, op);
    RouteLetters letters = op.getLetters();
    EinsumTerms terms = op.getTerms();
    auto prepare = [&](StringRef term, Value x) -> Value {
      if (letters.hasExperts(term))
        return x;
      if (letters.hasSlots(term) || routing.hasSingleSlot())
        return getRows(g, routing, x, getRank(x));
      // The weights' gradient finds the rows that the forward pass sent.
      auto [entry, isNew] = tokenRows.try_emplace({&routing, x});
      Shape shape(getShape(x));
      shape.insert(shape.begin() + std::ssize(letters.tokens), 1);
      if (isNew)
        entry->second = send(g, routing, x, shape);
      return entry->second;
    };
    Value lhs = prepare(terms.lhs, op.getLhs());
    Value result = buildGroupedProduct(g, routing, op, lhs,
                                       prepare(terms.rhs, op.getRhs()));
    if (letters.hasExperts(terms.result))
      return replace(op, result);
    if (!letters.hasSlots(terms.result) && !routing.hasSingleSlot())
      return replace(op, routing.bringBack(g, result, /*sumsSlots=*/true));
    result = g.reshape(result, routing.getRowsType(op.getType()).getShape());
    // Without a sum over the slots to end it, the rest of the model would
    // follow.
    if (routing.hasSingleSlot() && !leadsOnlyToProducts(op, routing))
      return replace(op, routing.bringBack(g, result, /*sumsSlots=*/false));
    leaveAway(op, routing, result);
  }

  /// Whether the rows of `start` are needed only by the routing's products, and
  /// by ops on the way to those.
  bool leadsOnlyToProducts(Value start, const Routing &routing) const {
    llvm::SetVector<Value> reached;
    reached.insert(start);
    for (size_t next = 0; next < reached.size(); ++next) {
      for (Operation *user : reached[next].getUsers()) {
        auto product = dyn_cast<RoutedEinsumOp>(user);
        if (product ? RouteKey::of(product, mesh) != routing.getKey()
                    : !treatsRowsApart(user, routing, mesh))
          return false;
        if (!product && isWide(user->getResult(0), routing))
          reached.insert(user->getResult(0));
      }
    }
    return true;
  }

  /// That of an operand that is away.
  const Routing *findRouting(Operation *op) const {
    for (Value operand : op->getOperands())
      if (const Routing *routing = away.lookup(operand);
          routing && isWide(operand, *routing))
        return routing;
    return nullptr;
  }

  bool canFollow(Operation *op, const Routing &routing) {
    if (op->getNumResults() != 1 || op->hasAttr(spmd::kPositionAttr) ||
        !treatsRowsApart(op, routing, mesh))
      return false;
    Value result = op->getResult(0);
    if (isEmpty(result) ||
        getShape(result).take_front(routing.getLeadingRank()) !=
            routing.getLeadingShape())
      return false;
    return llvm::all_of(op->getOperands(), [&](Value operand) {
      if (away.lookup(operand) == &routing)
        return !isa<ElementwiseOpInterface, DropoutGradOp>(op) ||
               getRank(operand) == getRank(result);
      // Along an own axis just one device has the row, and must serve for all.
      return !isEmpty(operand) &&
             llvm::none_of(routing.getOwnAxes(), [&](spmd::Axis axis) {
               return variation.mayVary(operand, axis);
             });
    });
  }

  void follow(GraphBuilder &g, Operation *op, const Routing &routing) {
    int64_t leading = routing.getLeadingRank();
    if (auto reduce = dyn_cast<ReduceOp>(op);
        reduce && reduce.getKind() == ReduceKind::Sum &&
        reduce.getDims() == ArrayRef(leading - 1) && !routing.hasSingleSlot()) {
      Value sum = routing.bringBack(g, rows.at({&routing, reduce.getInput()}),
                                    /*sumsSlots=*/true);
      return replace(op, routing.complete(g, sum));
    }
    if (!canFollow(op, routing))
      return;
    int64_t rank = getRank(op->getResult(0));
    IRMapping operands;
    for (Value operand : op->getOperands())
      if (away.lookup(operand) == &routing)
        operands.map(operand, rows.at({&routing, operand}));
      else if (getRank(operand) > rank - leading)
        operands.map(operand, getRows(g, routing, operand, rank));
    Value result = g.builder.clone(*op, operands)->getResult(0);
    result.setType(routing.getRowsType(result.getType()));
    bool isView =
        isa<BroadcastOp, ReshapeOp, SliceOp, TransposeOp, spmd::BarrierOp>(op);
    leaveAway(op, routing, isView ? result : routing.markReal(g, result));
  }

  const spmd::Mesh &mesh;
  bool isStatic;
  Variation variation;
  /// By their ids.
  DenseMap<Value, std::list<Routing>> routings;
  /// The values that exist only as rows so far.
  DenseMap<Value, const Routing *> away;
  /// The rows of those, and of the values that were sent with slots or without.
  DenseMap<std::pair<const Routing *, Value>, Value> rows, tokenRows;
  std::vector<Operation *> replaced;
};

/// A step of generation must not wait for the host to read any counts.
bool hasCache(FunctionOpInterface function) {
  return llvm::any_of(llvm::seq(function.getNumArguments()), [&](unsigned at) {
    return function.getArgAttr(at, spmd::kCacheAttr) != nullptr;
  });
}

struct RoutePass : impl::RoutePassBase<RoutePass> {
  void runOnModule() override {
    llvm::SetVector<Block *> blocks;
    getOperation().walk(
        [&](RoutedEinsumOp op) { blocks.insert(op->getBlock()); });
    if (blocks.empty())
      return;
    FailureOr<spmd::MeshOp> meshOp = spmd::getModuleMesh(getOperation());
    if (failed(meshOp))
      return signalPassFailure();
    spmd::Mesh mesh(FlatSymbolRefAttr::get(meshOp->getSymNameAttr()),
                    meshOp->getMesh());
    bool isStatic =
        llvm::any_of(getOperation().getOps<FunctionOpInterface>(), hasCache);
    // A custom op's body is written for whole tensors, until it is inlined.
    for (Block *block : blocks)
      if (!block->getParent()->getParentOfType<CustomOp>())
        Router(mesh, isStatic).run(*block);
  }
};

} // namespace
} // namespace shardwright::nn
