#include "shardwright/check/random/shrink.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/Iterators.h"
#include "mlir/IR/Verifier.h"
#include "shardwright/dialects/spmd/ops.h"
#include "shardwright/dialects/spmd/signature.h"
#include "shardwright/mlir/registration.h"
#include "shardwright/passes/import/input/input.h"
#include "shardwright/passes/pipelines/flow.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"

using namespace mlir;

namespace shardwright::check {
namespace {

using Edits = std::vector<std::function<void()>>;

void setResults(func::FuncOp main, ValueRange values) {
  main.front().getTerminator()->setOperands(values);
  main.removeResAttrsAttr();
  main.setType(FunctionType::get(main.getContext(), main.getArgumentTypes(),
                                 values.getTypes()));
}

void addResultEdits(func::FuncOp main, Edits &edits) {
  Operation *terminator = main.front().getTerminator();
  if (main.getNumResults() > 1)
    for (unsigned index : llvm::seq(main.getNumResults()))
      edits.emplace_back([=]() mutable {
        terminator->eraseOperand(index);
        (void)main.eraseResult(index);
      });
  for (Operation &op : main.front())
    for (Value value : op.getResults())
      if (isa<RankedTensorType>(value.getType()) &&
          !llvm::is_contained(terminator->getOperands(), value))
        edits.emplace_back([=] { setResults(main, value); });
}

void replaceByArgument(func::FuncOp main, Value value) {
  Builder builder(main);
  auto isTaken = [&](StringAttr name) {
    return llvm::any_of(llvm::seq(main.getNumArguments()), [&](unsigned index) {
      return main.getArgAttr(index, spmd::kNameAttr) == name;
    });
  };
  StringAttr name;
  for (int number = 0; !name || isTaken(name); ++number)
    name = builder.getStringAttr("cut" + Twine(number));

  NamedAttrList attributes;
  attributes.set(spmd::kNameAttr, name);
  if (isa<FloatType>(getElementTypeOrSelf(value)))
    attributes.set(spmd::kRoleAttr,
                   builder.getStringAttr(spmd::kParameterRole));
  if (auto constraint = value.getDefiningOp<spmd::ConstraintOp>();
      constraint && constraint.getSharding().getPartial().empty())
    attributes.set(spmd::kShardingAttr, constraint.getSharding());
  (void)main.insertArgument(main.getNumArguments(), value.getType(),
                            attributes.getDictionary(main.getContext()),
                            value.getLoc());
  value.replaceAllUsesWith(main.getArguments().back());
}

void addValueEdits(func::FuncOp main, Operation *op, Edits &edits) {
  for (Value value : op->getResults()) {
    if (value.use_empty() || !isa<RankedTensorType>(value.getType()))
      continue;
    if (main->isAncestor(op))
      edits.emplace_back([=] { replaceByArgument(main, value); });
    for (Value operand : op->getOperands())
      if (operand.getType() == value.getType())
        edits.emplace_back(
            [=]() mutable { value.replaceAllUsesWith(operand); });
  }
}

void addAnnotationEdits(func::FuncOp main, Edits &edits) {
  StringAttr name = StringAttr::get(main.getContext(), spmd::kShardingAttr);
  for (unsigned index : llvm::seq(main.getNumArguments()))
    if (main.getArgAttr(index, name))
      edits.emplace_back([=]() mutable { main.removeArgAttr(index, name); });
  for (unsigned index : llvm::seq(main.getNumResults()))
    if (main.getResultAttr(index, name))
      edits.emplace_back([=]() mutable { main.removeResultAttr(index, name); });
}

/// Takes an axis out of the mesh and of every sharding.
void dropAxis(ModuleOp module, StringAttr name) {
  auto others = [&](auto axes) {
    return llvm::filter_to_vector(
        axes, [&](auto axis) { return axis.getName() != name; });
  };
  AttrTypeReplacer replacer;
  replacer.addReplacement([&](spmd::MeshAttr mesh) {
    return spmd::MeshAttr::get(name.getContext(), others(mesh.getAxes()));
  });
  replacer.addReplacement([&](spmd::DimShardingAttr dim) {
    return spmd::DimShardingAttr::get(name.getContext(), others(dim.getAxes()),
                                      dim.getOpen(), dim.getPriority());
  });
  replacer.recursivelyReplaceElementsIn(module);
}

/// Ways to make the module smaller, the boldest first.
Edits listEdits(ModuleOp module) {
  auto main = module.lookupSymbol<func::FuncOp>("main");
  Edits edits;
  addResultEdits(main, edits);
  module.walk<WalkOrder::PreOrder, ReverseIterator>(
      [&](Operation *op) { addValueEdits(main, op, edits); });
  addAnnotationEdits(main, edits);
  for (spmd::MeshOp mesh : module.getOps<spmd::MeshOp>())
    for (spmd::MeshAxisAttr axis : mesh.getMesh().getAxes())
      edits.emplace_back([=] { dropAxis(module, axis.getName()); });
  return edits;
}

void eraseUnused(ModuleOp module) {
  auto main = module.lookupSymbol<func::FuncOp>("main");
  // A callee precedes its callers, so one backward walk finds everything.
  auto functions = llvm::to_vector(module.getOps<func::FuncOp>());
  for (auto function : llvm::reverse(functions)) {
    if (function != main &&
        SymbolTable::symbolKnownUseEmpty(function, module)) {
      function.erase();
      continue;
    }
    // A region's own walk would go forward through its outermost ops.
    function->walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *op) {
      if (op->use_empty() && op->getNumResults() > 0)
        op->erase();
    });
  }
  BitVector unused;
  for (BlockArgument argument : main.getArguments())
    unused.push_back(argument.use_empty());
  (void)main.eraseArguments(unused);
}

std::string print(ModuleOp module) {
  std::string text;
  llvm::raw_string_ostream(text) << module;
  return text;
}

/// Every step lowers this, so shrinking ends.
std::pair<int, size_t> measure(ModuleOp module) {
  int ops = 0;
  module.walk([&](Operation *) { ++ops; });
  return {ops, print(module).size()};
}

class Shrinker {
public:
  Shrinker(Trial trial, function_ref<bool(const Trial &)> stillFails)
      : best(std::move(trial)), stillFails(stillFails) {
    context->getDiagEngine().registerHandler([](Diagnostic &) {});
  }

  Trial run() {
    for (bool progress = true; progress;) {
      progress = shrinkPlan();
      progress |= shrinkModel();
    }
    return best;
  }

private:
  bool adopt(const Trial &candidate) {
    if (!stillFails(candidate))
      return false;
    best = candidate;
    return true;
  }

  bool shrinkPlan() {
    auto parse = [&] {
      return *llvm::cantFail(llvm::json::parse(best.plan)).getAsObject();
    };
    bool progress = false;
    for (const auto &entry : parse()) {
      llvm::json::Object plan = parse();
      plan.erase(entry.first);
      if (StringRef(entry.first) == "optimizer")
        plan["grad"] = true;
      Trial candidate = best;
      candidate.steps = plan.get("optimizer") ? best.steps : 1;
      candidate.plan = llvm::formatv("{0}", llvm::json::Value(std::move(plan)));
      progress |= adopt(candidate);
    }
    return progress;
  }

  bool shrinkModel() {
    bool progress = false;
    for (size_t next = 0;;) {
      OwningOpRef<ModuleOp> module =
          parseModel(best.model, best.name, context.get());
      Edits edits = module ? listEdits(*module) : Edits();
      if (next >= edits.size())
        return progress;
      auto before = measure(*module);
      edits[next]();
      eraseUnused(*module);

      Trial candidate = best;
      candidate.model = print(*module);
      // A success changes the list of edits, so `next` then stays where it is.
      if (succeeded(verify(*module)) && measure(*module) < before &&
          adopt(candidate))
        progress = true;
      else
        ++next;
    }
  }

  std::unique_ptr<MLIRContext> context = createContext();
  Trial best;
  function_ref<bool(const Trial &)> stillFails;
};

} // namespace

Trial shrink(Trial trial, function_ref<bool(const Trial &)> stillFails) {
  return Shrinker(std::move(trial), stillFails).run();
}

} // namespace shardwright::check
