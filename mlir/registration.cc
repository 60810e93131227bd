#include "shardwright/mlir/registration.h"

#include "shardwright/dialects/spmd/ops.h"
#include "shardwright/passes/localize/passes.h"
#include "shardwright/passes/pipeline.h"
#include "shardwright/rules/nn/rules.h"
#include "shardwright/rules/upstream/rules.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/DialectRegistry.h"
#include "mlir/Transforms/Passes.h"
#include "shardwright/dialects/exec/dialect.h"
#include "shardwright/dialects/nn/expansions/expansions.h"
#include "shardwright/dialects/nn/gradients/gradients.h"
#include "shardwright/passes/annotate/passes.h"
#include "shardwright/passes/custom/passes.h"
#include "shardwright/passes/fuse/passes.h"
#include "shardwright/passes/input/passes.h"
#include "shardwright/passes/prepare/passes.h"
#include "shardwright/passes/report/passes.h"
#include "shardwright/passes/schedule/passes.h"
#include "shardwright/passes/simplify/passes.h"
#include "shardwright/passes/stages/passes.h"
#include "shardwright/passes/to_core/passes.h"
#include "shardwright/passes/train/passes.h"

namespace shardwright {

void registerDialects(mlir::DialectRegistry &registry) {
  registry.insert<exec::ExecDialect>();
  registry.insert<nn::NNDialect>();
  nn::registerExpansions(registry);
  nn::registerGradients(registry);
  registry.insert<mlir::arith::ArithDialect, mlir::func::FuncDialect,
                  mlir::math::MathDialect, mlir::scf::SCFDialect,
                  mlir::tensor::TensorDialect>();
  registry.insert<spmd::SpmdDialect>();
  nn::registerShardingRules(registry);
  spmd::registerUpstreamShardingRules(registry);
}

void registerPasses() {
  mlir::registerTransformsPasses();
  spmd::registerShardingPasses();
  nn::registerCustomPasses();
  nn::registerLocalizePasses();
  registerAnnotatePasses();
  registerFusePasses();
  registerInputPasses();
  registerSchedulePasses();
  registerSimplifyPasses();
  registerStagesPasses();
  registerPreparePasses();
  registerToCorePasses();
  registerTrainPasses();
  registerReportPasses();
}

} // namespace shardwright
