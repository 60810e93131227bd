// A user's plugin: an op whose rule depends on an attribute, and a rule by
// name.

#include "shardwright/dialects/nn/linear_ops.h"
#include "shardwright/dialects/spmd/interfaces.h"
#include "shardwright/rules/rule_interface.h"
#include "shardwright/rules/rule_table.h"

#include "mlir/Tools/Plugins/DialectPlugin.h"

using namespace mlir;
using namespace shardwright;

namespace {

/// A running sum along the dimension `along` of a matrix.
struct ScanOp : Op<ScanOp, OpTrait::OneOperand, OpTrait::OneResult> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(ScanOp)
  using Op::Op;

  static StringRef getOperationName() { return "toy.scan"; }
  static ArrayRef<StringRef> getAttributeNames() { return {}; }
};

int64_t getAlong(Operation *op) {
  return op->getAttrOfType<IntegerAttr>("along").getInt();
}

struct ScanRule
    : spmd::ShardingRuleOpInterface::ExternalModel<ScanRule, ScanOp> {
  static std::string getShardingRule(Operation *op) {
    return std::string("x(r c) -> y(r c)  keeps sum: x -> y; whole ") +
           (getAlong(op) == 0 ? "r" : "c");
  }
};

struct ScanParts : spmd::ExpandOpInterface::ExternalModel<ScanParts, ScanOp> {
  static SmallVector<Value> expand(Operation *op, OpBuilder &builder) {
    Value x = op->getOperand(0);
    return {nn::CumsumOp::create(builder, op->getLoc(), x.getType(), x,
                                 getAlong(op))};
  }
};

struct ToyDialect : Dialect {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(ToyDialect)

  explicit ToyDialect(MLIRContext *context)
      : Dialect(getDialectNamespace(), context, TypeID::get<ToyDialect>()) {
    context->loadDialect<nn::NNDialect>();
    addOperations<ScanOp>();
  }
  static StringRef getDialectNamespace() { return "toy"; }
};

void extend(DialectRegistry *registry) {
  registry->insert<ToyDialect>();
  registry->addExtension(+[](MLIRContext *context, ToyDialect *) {
    ScanOp::attachInterface<ScanRule, ScanParts>(*context);
  });
  registry->addExtension(+[](MLIRContext *, spmd::SpmdDialect *dialect) {
    spmd::RuleTable::get(dialect).add("nn.erf", "x(...) -> y(...)  whole ...");
  });
}

} // namespace

extern "C" DialectPluginLibraryInfo mlirGetDialectPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "toy", "1", extend};
}
