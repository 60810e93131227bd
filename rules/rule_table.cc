#include "shardwright/rules/rule_table.h"

#include "mlir/IR/Operation.h"

using namespace mlir;

namespace shardwright::spmd {

RuleTable &RuleTable::get(SpmdDialect *dialect) {
  if (auto *table = dialect->getRegisteredInterface<RuleTable>())
    return *table;
  dialect->addInterfaces<RuleTable>();
  return *dialect->getRegisteredInterface<RuleTable>();
}

void RuleTable::add(StringRef opName, RuleWriter writer) {
  writers[opName] = std::move(writer);
}

void RuleTable::add(StringRef opName, const Twine &rule) {
  add(opName, [text = rule.str()](Operation *) { return text; });
}

const RuleTable::RuleWriter *RuleTable::find(StringRef opName) const {
  auto found = writers.find(opName);
  return found == writers.end() ? nullptr : &found->second;
}

RuleCache::RuleCache(Operation *root)
    : table(
          RuleTable::get(root->getContext()->getOrLoadDialect<SpmdDialect>())) {
}

FailureOr<const OpRule *> RuleCache::lookup(Operation *op) {
  Attribute attrs = op->getPropertiesStorageSize() != 0 && op->isRegistered()
                        ? op->getPropertiesAsAttribute()
                        : nullptr;
  if (!op->isRegistered())
    attrs = op->getAttrDictionary();
  SmallVector<const void *, 16> key{op->getName().getAsOpaquePointer(),
                                    attrs.getAsOpaquePointer()};
  for (Type type : op->getOperandTypes())
    key.push_back(type.getAsOpaquePointer());
  key.push_back(nullptr);
  for (Type type : op->getResultTypes())
    key.push_back(type.getAsOpaquePointer());

  if (auto found = known.find(key); found != known.end())
    return found->second;
  FailureOr<const OpRule *> rule = create(op);
  if (succeeded(rule))
    known[ArrayRef(key).copy(keys)] = *rule;
  return rule;
}

FailureOr<const OpRule *> RuleCache::create(Operation *op) {
  const RuleTable::RuleWriter *writer =
      table.find(op->getName().getStringRef());
  if (!writer)
    return static_cast<const OpRule *>(nullptr);
  std::string text = (*writer)(op);
  auto refuse = [&](StringRef fault, llvm::Error error) {
    InFlightDiagnostic diagnostic =
        op->emitOpError("has a sharding rule that ");
    diagnostic << fault << ": " << llvm::toString(std::move(error));
    diagnostic.attachNote() << "the rule is " << text;
    return failure();
  };
  auto pattern = patterns.find(text);
  if (pattern == patterns.end()) {
    llvm::Expected<RulePattern> parsed = parseRule(text);
    if (!parsed)
      return refuse("is malformed", parsed.takeError());
    pattern = patterns.try_emplace(text, std::move(*parsed)).first;
  }
  llvm::Expected<OpRule> rule = applyRule(pattern->second, op);
  if (!rule)
    return refuse("does not fit it", rule.takeError());
  return &rules.emplace_back(std::move(*rule));
}

} // namespace shardwright::spmd
