#include "shardwright/dialects/nn/dialect.h"
#include "shardwright/passes/localize/element_types.h"
#include "shardwright/passes/localize/passes.h"
#include "shardwright/passes/localize/serial_loops.h"
#include "shardwright/passes/sharding/annotations.h"
#include "shardwright/passes/to_core/rewrites.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;

namespace shardwright::nn {

#define GEN_PASS_DEF_SERIALIZEPASS
#include "shardwright/passes/localize/passes.h.inc"

namespace {

struct SerializePass : impl::SerializePassBase<SerializePass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    FailureOr<spmd::MeshOp> meshOp = spmd::getModuleMesh(module);
    if (failed(meshOp) || failed(inlineCalls(module)))
      return signalPassFailure();
    spmd::Mesh mesh(FlatSymbolRefAttr::get(meshOp->getSymNameAttr()),
                    meshOp->getMesh());

    // Axes that were added later are the inner loops.
    for (spmd::MeshAxisAttr named : llvm::reverse(mesh.getAxes())) {
      std::optional<spmd::Axis> axis = mesh.findAxis(named.getName());
      if (!axis || !named.getSerial())
        continue;
      // A tile uses the same weight as the one before; a microbatch, all.
      bool sinksGathers = spmd::isMicrobatchAxis(named.getName());
      for (auto function : module.getOps<FunctionOpInterface>())
        if (spmd::isPartitioned(function) &&
            failed(buildSerialLoops(function, mesh, *axis, sinksGathers)))
          return signalPassFailure();
    }
    if (failed(verifyElementTypes(module)))
      signalPassFailure();
  }
};

} // namespace
} // namespace shardwright::nn
