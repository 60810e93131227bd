#include "shardwright/dialects/exec/program_ops.h"
#include "shardwright/dialects/spmd/signature.h"
#include "shardwright/passes/common/annotations.h"
#include "shardwright/passes/common/nn/views.h"
#include "shardwright/passes/common/origins.h"
#include "shardwright/passes/common/rewrites.h"
#include "shardwright/passes/graph/stages/layers.h"
#include "shardwright/passes/graph/stages/passes.h"

#include "llvm/ADT/StringSet.h"

using namespace mlir;

namespace shardwright {

#define GEN_PASS_DEF_ASSIGNSTAGESPASS
#include "shardwright/passes/graph/stages/passes.h.inc"

namespace stages {
namespace {

/// Where a pattern has put a layer.
struct Seat {
  StringRef layer;
  const Word *pattern = nullptr;
  int64_t stage = 0;
};

class Assigner {
public:
  Assigner(func::FuncOp main, const Plan::Stages &plan, int64_t count)
      : main(main), plan(plan), count(count), uses(main),
        patterns(plan.layers) {}

  LogicalResult run() {
    if (isBalanced()) {
      FailureOr<LayerPatterns> chosen =
          balance(main, uses, count, plan.axis.location);
      if (failed(chosen))
        return failure();
      patterns = std::move(*chosen);
    }
    if (failed(seatNames()) || failed(verifyCoverage()))
      return failure();
    for (Operation &op : main.front().without_terminator())
      if (failed(visit(&op)))
        return failure();
    describeStages();
    return success();
  }

private:
  bool isBalanced() const { return plan.layers.empty(); }

  /// Applies the patterns to all modules and parameters.
  LogicalResult seatNames() {
    SetVector<StringRef> names;
    for (const NamedTensor &tensor : uses.tensors)
      if (tensor.role == spmd::kParameterRole ||
          tensor.role == spmd::kBufferRole)
        names.insert_range(tensor.names);
    main.getBody().walk([&](Operation *op) { names.insert(getScope(op)); });
    names.remove("");

    for (const auto &[pattern, stage] : patterns) {
      if (stage >= count)
        return emitError(pattern.location)
               << "'" << pattern.text << "' is mapped to stage " << stage
               << ", but \"" << plan.axis.text << "\" has the stages 0 to "
               << count - 1;
      bool found = false;
      for (StringRef name : names) {
        Seat seat{findMatch(pattern.text, name), &pattern, stage};
        if (seat.layer.empty())
          continue;
        found = true;
        const Seat &first = seats.try_emplace(name, seat).first->second;
        if (first.stage != stage)
          return refuseSecond(first, seat);
      }
      if (!found)
        return refuseUnmatched(pattern, names.getArrayRef());
    }
    return success();
  }

  static LogicalResult refuseSecond(const Seat &first, const Seat &second) {
    InFlightDiagnostic error = emitError(second.pattern->location);
    error << "the layer '"
          << (first.layer.size() > second.layer.size() ? first : second).layer
          << "' is mapped twice: to stage " << first.stage << " by '"
          << first.pattern->text << "', and to stage " << second.stage
          << " by '" << second.pattern->text << "'";
    return error;
  }

  static LogicalResult refuseUnmatched(const Word &pattern,
                                       ArrayRef<StringRef> names) {
    SetVector<StringRef> paths;
    for (StringRef name : names)
      for (StringRef part : llvm::split(name, '.'))
        paths.insert(name.take_front(part.end() - name.begin()));
    InFlightDiagnostic error = emitError(pattern.location);
    error << "'" << pattern.text << "' matches no layer";
    noteSpelling(error, pattern.text,
                 std::vector<std::string>(paths.begin(), paths.end()),
                 "layers");
    return error;
  }

  /// The largest module around `name` of which nothing is mapped.
  StringRef findUnmapped(StringRef name) const {
    for (StringRef part : llvm::split(name, '.')) {
      StringRef path = name.take_front(part.end() - name.begin());
      if (llvm::none_of(llvm::make_first_range(seats), [&](StringRef seated) {
            return seated.consume_front(path) && seated.starts_with(".");
          }))
        return path;
    }
    return name;
  }

  LogicalResult verifyCoverage() {
    SetVector<StringRef> unmapped;
    for (StringRef name : uses.getNames(main))
      if (!seats.contains(name))
        unmapped.insert(findUnmapped(name));
    if (!unmapped.empty()) {
      constexpr size_t kMaxListed = 8;
      InFlightDiagnostic error = emitError(plan.axis.location);
      error << "the layer '" << unmapped.front() << "' is mapped to no stage";
      ArrayRef<StringRef> others = unmapped.getArrayRef().drop_front();
      if (!others.empty())
        error << ", nor " << (others.size() == 1 ? "is '" : "are '")
              << llvm::join(others.take_front(kMaxListed), "', '") << "'";
      if (others.size() > kMaxListed)
        error << " and " << others.size() - kMaxListed << " more";
      return error;
    }
    for (int64_t stage = 0; stage < count; ++stage)
      if (!llvm::is_contained(llvm::make_second_range(patterns), stage))
        return emitError(plan.axis.location)
               << "no layer is mapped to stage " << stage;
    return success();
  }

  /// The seat of a parameter's first name that has one.
  std::optional<Seat> findHome(const NamedTensor &tensor) const {
    for (StringRef name : tensor.names)
      if (auto found = seats.find(name); found != seats.end())
        return found->second;
    return std::nullopt;
  }

  static void keepLater(std::optional<Seat> &latest,
                        std::optional<Seat> other) {
    if (other && (!latest || other->stage > latest->stage))
      latest = other;
  }

  /// The seat that the patterns give to `op`, if any.
  FailureOr<std::optional<Seat>> findMapped(Operation *op) const {
    std::optional<Seat> mapped;
    for (StringRef name : uses.getNames(op)) {
      Seat seat = seats.at(name);
      if (mapped && mapped->stage != seat.stage && !isBalanced()) {
        InFlightDiagnostic error = emitError(seat.pattern->location);
        error << "'" << mapped->layer << "' and '" << seat.layer
              << "' are mapped to different stages, but are used by one op";
        error.attachNote(op->getLoc()) << "it is this " << op->getName();
        return error;
      }
      keepLater(mapped, seat);
    }
    if (auto found = seats.find(getScope(op)); !mapped && found != seats.end())
      mapped = found->second;
    return mapped;
  }

  LogicalResult visit(Operation *op) {
    if (op->getNumResults() == 1 && uses.findParameter(op->getResult(0)))
      return success();
    std::optional<Seat> latest, home;
    for (Value input : getInputs(op)) {
      if (BlockArgument parameter = uses.findParameter(input))
        keepLater(home, findHome(uses.tensors[parameter.getArgNumber()]));
      else if (auto found = computed.find(input); found != computed.end())
        keepLater(latest, found->second);
    }
    if (!latest && !home)
      return success();

    FailureOr<std::optional<Seat>> mapped = findMapped(op);
    if (failed(mapped))
      return failure();
    std::optional<Seat> seat = *mapped ? *mapped : home;
    if (*mapped && latest && latest->stage > seat->stage && !isBalanced())
      return emitError(seat->pattern->location)
             << "'" << seat->layer << "' is mapped to stage " << seat->stage
             << ", but needs the result of '" << latest->layer << "' on stage "
             << latest->stage << "; stages must follow the model's order";
    keepLater(seat, latest);
    if (count > 1)
      op->walk([&](Operation *nested) { setStage(nested, seat->stage); });
    for (Value result : op->getResults())
      computed[result] = *seat;
    return success();
  }

  void describeStages() {
    Builder builder(main);
    SmallVector<SmallVector<StringRef>> layers(count);
    for (const auto &[pattern, stage] : patterns)
      layers[stage].push_back(pattern.text);
    main->setAttr(exec::kStageAxisAttr, builder.getStringAttr(plan.axis.text));
    main->setAttr(exec::kStageLayersAttr,
                  builder.getArrayAttr(llvm::map_to_vector(
                      layers, [&](ArrayRef<StringRef> own) -> Attribute {
                        return builder.getStrArrayAttr(own);
                      })));
    main->removeAttr(exec::kZeroBubbleAttr);
    if (count == 1)
      return;
    if (plan.schedule == Plan::Stages::Schedule::ZeroBubble)
      main->setAttr(exec::kZeroBubbleAttr, builder.getUnitAttr());
    main->getParentOp()->setDiscardableAttr(spmd::kStageCountAttr,
                                            builder.getI64IntegerAttr(count));
    SmallVector<DictionaryAttr> arguments;
    for (unsigned index : llvm::seq(main.getNumArguments())) {
      NamedAttrList attrs(main.getArgAttrDict(index));
      if (std::optional<Seat> home = findHome(uses.tensors[index]))
        attrs.set(exec::kHoldersAttr,
                  builder.getDenseI64ArrayAttr(home->stage));
      arguments.push_back(attrs.getDictionary(builder.getContext()));
    }
    main.setAllArgAttrs(arguments);
  }

  func::FuncOp main;
  const Plan::Stages &plan;
  int64_t count;
  ParameterUses uses;
  LayerPatterns patterns;
  /// By the path of a module, or the name of a parameter.
  DenseMap<StringRef, Seat> seats;
  /// The values that depend on parameters.
  DenseMap<Value, Seat> computed;
};

FailureOr<int64_t> findStageCount(ModuleOp module, const Plan &plan) {
  llvm::MapVector<StringRef, int64_t> sizes;
  if (plan.mesh) {
    for (const Plan::Axis &axis : *plan.mesh)
      sizes[axis.name.text] = axis.size;
  } else {
    for (auto mesh : module.getOps<spmd::MeshOp>())
      for (spmd::MeshAxisAttr axis : mesh.getMesh().getAxes())
        if (!axis.isSerial())
          sizes[axis.getName()] = axis.getSize();
  }
  const Word &axis = plan.stages->axis;
  if (sizes.contains(axis.text))
    return sizes[axis.text];
  InFlightDiagnostic error = emitError(axis.location);
  error << "'stages' names the axis \"" << axis.text
        << "\", which the mesh does not have";
  auto names = llvm::make_first_range(sizes);
  noteSpelling(error, axis.text,
               std::vector<std::string>(names.begin(), names.end()), "axes");
  return error;
}

/// The ranks along the stage axis run other programs, and share no tensor.
LogicalResult verifyAxisIsUnused(func::FuncOp main, const Plan &plan) {
  StringRef name = plan.stages->axis.text;
  auto refuse = [&](Location location) -> LogicalResult {
    return emitError(location)
           << "\"" << name
           << "\" is the stage axis, so it cannot split a tensor";
  };
  for (const Word &axis :
       llvm::concat<const Word>(plan.fsdp, plan.shardOptimizer))
    if (axis.text == name)
      return refuse(axis.location);
  for (const Plan::Annotation &annotation : plan.shard)
    for (const Plan::Dimension &dimension : annotation.dimensions)
      for (const Word &axis : dimension.axes)
        if (axis.text == name)
          return refuse(axis.location);
  return failure(
      main.walk([&](Operation *op) {
            return op->getAttrDictionary().walk([&](spmd::AxisAttr axis) {
              return WalkResult(axis.getName() == name ? refuse(op->getLoc())
                                                       : success());
            });
          })
          .wasInterrupted());
}

LogicalResult assignStages(ModuleOp module, const Plan &plan) {
  if (!plan.stages)
    return success();
  FailureOr<int64_t> count = findStageCount(module, plan);
  if (failed(count) || failed(inlineCalls(module)))
    return failure();
  func::FuncOp main = findMain(module);
  if (!main || failed(verifyAxisIsUnused(main, plan)))
    return failure();
  if (!main.getBody().hasOneBlock())
    return main.emitError("stages need a function of one block");
  // The module may still have the stages of an earlier plan.
  dropStages(module);
  return Assigner(main, *plan.stages, *count).run();
}

} // namespace
} // namespace stages

namespace {

struct AssignStagesPass : impl::AssignStagesPassBase<AssignStagesPass> {
  using AssignStagesPassBase::AssignStagesPassBase;

  void runOnModule() override {
    FailureOr<Plan> read = readPlan(plan, &getContext());
    if (failed(read) ||
        failed(stages::assignStages(getOperation(), given ? *given : *read)))
      signalPassFailure();
  }

  const Plan *given = nullptr;
};

} // namespace

std::unique_ptr<Pass> createAssignStagesPass(const Plan &plan) {
  auto pass = std::make_unique<AssignStagesPass>();
  pass->given = &plan;
  return pass;
}

} // namespace shardwright
