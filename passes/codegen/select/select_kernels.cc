#include "shardwright/dialects/nn/custom_ops.h"
#include "shardwright/dialects/spmd/signature.h"
#include "shardwright/passes/codegen/select/document_spans.h"
#include "shardwright/passes/codegen/select/passes.h"
#include "shardwright/passes/common/nn/clean_up.h"

using namespace mlir;

namespace shardwright::nn {

#define GEN_PASS_DEF_SELECTKERNELSPASS
#include "shardwright/passes/codegen/select/passes.h.inc"

static LogicalResult selectKernel(KernelCallOp op, StringRef target) {
  Builder builder(op);
  std::optional<NamedAttribute> kernel = op.getKernels().getNamed(target);
  if (!kernel) {
    if (op.getReferences().size() != op.getNumResults())
      return emitError(op.getLoc())
             << "'" << op.getOpName() << "' has no kernel for " << target
             << ", and no body";
    op.replaceAllUsesWith(op.getReferences());
    op.erase();
    return success();
  }
  if (auto position = op->getAttrOfType<ArrayAttr>(spmd::kPositionAttr)) {
    SmallVector<Attribute> shards(
        position.getValue().take_front(op.getInputs().size()));
    llvm::append_range(shards,
                       position.getValue().take_back(op.getNumResults()));
    op->setDiscardableAttr(spmd::kPositionAttr, builder.getArrayAttr(shards));
  }
  op.setKernelsAttr(builder.getDictionaryAttr(*kernel));
  op.getReferencesMutable().clear();
  addDocumentSpans(op);
  return success();
}

namespace {

struct SelectKernelsPass : impl::SelectKernelsPassBase<SelectKernelsPass> {
  using SelectKernelsPassBase::SelectKernelsPassBase;

  void runOnModule() override {
    SmallVector<KernelCallOp> calls;
    getOperation().walk([&](KernelCallOp op) { calls.push_back(op); });
    for (KernelCallOp call : calls)
      if (failed(selectKernel(call, target)))
        return signalPassFailure();
    if (!calls.empty())
      cleanUp(getOperation());
  }
};

} // namespace
} // namespace shardwright::nn
