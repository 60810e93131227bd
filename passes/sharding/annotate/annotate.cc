#include "shardwright/dialects/spmd/ops.h"
#include "shardwright/dialects/spmd/signature.h"
#include "shardwright/passes/common/tensors.h"
#include "shardwright/passes/sharding/annotate/outputs.h"
#include "shardwright/passes/sharding/annotate/passes.h"
#include "shardwright/passes/sharding/layouts/data_flow.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/Verifier.h"

using namespace mlir;
using namespace shardwright::spmd;

namespace shardwright {

#define GEN_PASS_DEF_ANNOTATEOUTPUTSPASS
#define GEN_PASS_DEF_ANNOTATEPASS
#include "shardwright/passes/sharding/annotate/passes.h.inc"

namespace {

MeshAttr buildMeshAttr(ArrayRef<Plan::Axis> axes, MLIRContext *context) {
  auto attrs = llvm::map_to_vector(axes, [&](const Plan::Axis &axis) {
    return MeshAxisAttr::get(context, StringAttr::get(context, axis.name.text),
                             axis.size, AxisRole::Devices);
  });
  return MeshAttr::getChecked(
      [&] { return emitError(axes.back().name.location); }, context,
      ArrayRef(attrs));
}

/// The module's one mesh, with the plan's axes if it gives any.
FailureOr<MeshOp> placeMesh(ModuleOp module, const Plan &plan) {
  if (plan.devices || plan.search == true)
    return emitError(module.getLoc())
           << "the plan asks for a search, which these passes do not make; "
              "give "
              "them the plan that 'spmd-compile --write-plan' writes";
  MeshAttr attr = buildMeshAttr(plan.mesh.value_or(std::vector<Plan::Axis>()),
                                module.getContext());
  if (!attr)
    return failure();

  auto meshes = llvm::to_vector(module.getOps<MeshOp>());
  if (meshes.size() > 1)
    return emitError(meshes[1].getLoc())
           << "a program runs on one mesh, and this is a second";
  if (meshes.empty()) {
    OpBuilder builder(module.getContext());
    auto mesh = MeshOp::create(builder, module.getLoc(), "mesh", attr, nullptr);
    SymbolTable(module).insert(mesh, module.begin());
    return mesh;
  }
  if (plan.mesh && attr != meshes.front().getMesh()) {
    meshes.front().setMeshAttr(attr);
    // The model's own shardings may name axes that are now gone.
    if (failed(verify(module)))
      return failure();
  }
  return meshes.front();
}

LogicalResult verifyAxes(const Plan &plan, const Mesh &mesh) {
  for (const Word &axis : plan.fsdp)
    if (failed(verifyAxis(mesh, axis, "'fsdp'")))
      return failure();
  for (const Word &axis : plan.shardOptimizer)
    if (failed(verifyAxis(mesh, axis, "'shard_optimizer'")))
      return failure();
  for (const Plan::Link &link : plan.links)
    if (failed(verifyAxis(mesh, link.axis, "'links'")))
      return failure();
  for (const Plan::Ban &ban : plan.forbid)
    for (const Word &axis : ban.axes)
      if (failed(verifyAxis(mesh, axis, "'forbid'")))
        return failure();
  return success();
}

LogicalResult verifyHasOptimizer(func::FuncOp main, const Plan &plan) {
  if (plan.shardOptimizer.empty() ||
      llvm::any_of(llvm::seq(main.getNumResults()), [&](unsigned result) {
        return getUpdatedParameter(main, result);
      }))
    return success();
  return emitError(plan.shardOptimizer.front().location)
         << "there is no optimizer's state to split; give an 'optimizer', or "
            "split the parameters themselves with 'fsdp'";
}

void setLinks(MeshOp mesh, ArrayRef<Plan::Link> links) {
  if (links.empty())
    return;
  Builder builder(mesh);
  NamedAttrList byAxis;
  for (const Plan::Link &link : links) {
    NamedAttrList figures;
    if (link.bandwidth)
      figures.set("bandwidth", builder.getF64FloatAttr(*link.bandwidth));
    if (link.latency)
      figures.set("latency", builder.getF64FloatAttr(*link.latency));
    byAxis.set(link.axis.text, builder.getDictionaryAttr(figures));
  }
  mesh.setLinksAttr(builder.getDictionaryAttr(byAxis));
}

void setStrategy(func::FuncOp function, const Plan &plan) {
  Builder builder(function);
  auto setAxes = [&](StringRef key, ArrayRef<Word> axes) {
    auto names = llvm::map_to_vector(axes, [&](const Word &axis) {
      return Attribute(builder.getStringAttr(axis.text));
    });
    function->setAttr(key, names.size() == 1 ? names.front()
                                             : builder.getArrayAttr(names));
  };
  if (!plan.shardOptimizer.empty())
    setAxes(kShardOptimizerAttr, plan.shardOptimizer);
  if (!plan.fsdp.empty()) {
    setAxes(kFsdpAttr, plan.fsdp);
    if (plan.regather)
      function->setAttr(kRegatherAttr, builder.getUnitAttr());
    else
      function->removeAttr(kRegatherAttr);
  }
  if (plan.microbatches)
    function->setAttr(kMicrobatchesAttr,
                      builder.getI64IntegerAttr(*plan.microbatches));
  if (plan.bucketBytes)
    function->setAttr(kBucketBytesAttr,
                      builder.getI64IntegerAttr(*plan.bucketBytes));
}

LogicalResult annotateOutputs(ModuleOp module, const Plan &plan) {
  func::FuncOp main = findMain(module);
  if (!main)
    return failure();
  Annotations selected = selectForOutputs(main, getUnapplied(main, plan.shard));
  if (selected.empty())
    return success();
  FailureOr<MeshOp> meshOp = placeMesh(module, plan);
  if (failed(meshOp))
    return failure();
  Mesh mesh(FlatSymbolRefAttr::get(*meshOp), meshOp->getMesh());
  return constrainOutputs(main, mesh, selected);
}

LogicalResult annotate(ModuleOp module, const Plan &plan) {
  if (failed(annotateOutputs(module, plan)))
    return failure();
  func::FuncOp main = findMain(module);
  FailureOr<MeshOp> meshOp = placeMesh(module, plan);
  if (failed(meshOp))
    return failure();
  Mesh mesh(FlatSymbolRefAttr::get(*meshOp), meshOp->getMesh());
  if (failed(verifyAxes(plan, mesh)) ||
      failed(verifyHasOptimizer(main, plan)) ||
      failed(attachRules(module, plan.rules)))
    return failure();
  setLinks(*meshOp, plan.links);
  setStrategy(main, plan);
  return applyAnnotations(main, mesh, getUnapplied(main, plan.shard));
}

/// Applies the plan that is `given`, or else the one in the file at `path`.
LogicalResult applyPlan(ModuleOp module, const Plan *given, StringRef path,
                        LogicalResult (*apply)(ModuleOp, const Plan &)) {
  FailureOr<Plan> read = readPlan(path, module.getContext());
  return failed(read) ? failure() : apply(module, given ? *given : *read);
}

struct AnnotatePass : impl::AnnotatePassBase<AnnotatePass> {
  using AnnotatePassBase::AnnotatePassBase;

  void runOnModule() override {
    if (failed(applyPlan(getOperation(), given, plan, annotate)))
      signalPassFailure();
  }

  const Plan *given = nullptr;
};

struct AnnotateOutputsPass
    : impl::AnnotateOutputsPassBase<AnnotateOutputsPass> {
  using AnnotateOutputsPassBase::AnnotateOutputsPassBase;

  void runOnModule() override {
    if (failed(applyPlan(getOperation(), given, plan, annotateOutputs)))
      signalPassFailure();
  }

  const Plan *given = nullptr;
};

template <typename PassT>
std::unique_ptr<Pass> createWith(const Plan &plan) {
  auto pass = std::make_unique<PassT>();
  pass->given = &plan;
  return pass;
}

} // namespace

std::unique_ptr<Pass> createAnnotatePass(const Plan &plan) {
  return createWith<AnnotatePass>(plan);
}

std::unique_ptr<Pass> createAnnotateOutputsPass(const Plan &plan) {
  return createWith<AnnotateOutputsPass>(plan);
}

} // namespace shardwright
