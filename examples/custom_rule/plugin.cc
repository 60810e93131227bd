// The same op from a plugin: registered, verified, and with a rule that depends
// on an attribute.

#include "shardwright/rules/rule_interface.h"

#include "mlir/Tools/Plugins/DialectPlugin.h"

using namespace mlir;

namespace {

struct SnakeOp : Op<SnakeOp, OpTrait::NOperands<2>::Impl, OpTrait::OneResult> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(SnakeOp)
  using Op::Op;

  static StringRef getOperationName() { return "acme.snake"; }
  static ArrayRef<StringRef> getAttributeNames() { return {}; }

  /// The width of the vectors that a kernel may assume.
  int64_t getLanes() {
    auto lanes = (*this)->getAttrOfType<IntegerAttr>("lanes");
    return lanes ? lanes.getValue().getSExtValue() : 1;
  }

  LogicalResult verify() {
    return getLanes() > 0 ? success() : emitOpError("needs at least one lane");
  }
};

struct SnakeRule
    : shardwright::spmd::ShardingRuleOpInterface::ExternalModel<SnakeRule,
                                                                SnakeOp> {
  static std::string getShardingRule(Operation *op) {
    std::string rule = "x(rows c), alpha(c) -> y(rows c)";
    int64_t lanes = cast<SnakeOp>(op).getLanes();
    return lanes == 1 ? rule : rule + " multiple c = " + std::to_string(lanes);
  }
};

struct AcmeDialect : Dialect {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(AcmeDialect)

  explicit AcmeDialect(MLIRContext *context)
      : Dialect(getDialectNamespace(), context, TypeID::get<AcmeDialect>()) {
    addOperations<SnakeOp>();
    SnakeOp::attachInterface<SnakeRule>(*context);
  }
  static StringRef getDialectNamespace() { return "acme"; }
};

} // namespace

extern "C" DialectPluginLibraryInfo mlirGetDialectPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "acme", "1",
          [](DialectRegistry *registry) { registry->insert<AcmeDialect>(); }};
}
