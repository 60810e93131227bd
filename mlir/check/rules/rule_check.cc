#include "shardwright/mlir/check/rules/rule_check.h"

#include "shardwright/mlir/check/rules/counterexample.h"
#include "shardwright/mlir/check/rules/extract.h"
#include "shardwright/mlir/check/rules/missed.h"
#include "shardwright/mlir/diagnostics.h"
#include "shardwright/mlir/stages.h"
#include "shardwright/passes/sharding/annotations.h"
#include "shardwright/passes/source/source.h"
#include "shardwright/rules/rule_file.h"
#include "shardwright/rules/rule_interface.h"

#include "llvm/Support/MemoryBuffer.h"

#include <cmath>
#include <set>

using namespace mlir;

namespace shardwright::check {
namespace {

constexpr std::pair<const char *, const char *> kBuiltInSamples[] = {
#include "shardwright/mlir/check/rules/samples.inc"
};

/// NaN equals NaN, so such a sample would pass with any rule.
bool isAllNaN(const interpreter::Tensor &tensor) {
  return tensor.isFloat() && !tensor.elements.empty() &&
         llvm::all_of(tensor.elements, [](interpreter::Scalar element) {
           return std::isnan(element.asFloat());
         });
}

class Checker {
public:
  Checker(const RuleCheck &check, MLIRContext *context, raw_ostream &os)
      : check(check), context(context), os(os) {}

  /// All that is amiss is an error.
  void run() {
    if (failed(readRules()))
      return;
    if (check.sampleFiles.empty())
      for (auto [name, text] : kBuiltInSamples)
        checkModule(text, name);
    for (const std::string &path : check.sampleFiles) {
      if (auto file = llvm::MemoryBuffer::getFileOrSTDIN(path))
        checkModule((*file)->getBuffer(), path);
      else
        hasReadAll = succeeded(emitError(UnknownLoc::get(context))
                               << "cannot read the samples '" << path
                               << "': " << file.getError().message());
    }
    if (hasReadAll)
      requireSamples();
  }

  void printSummary() {
    os << "ok: " << tallies.size() << (tallies.size() == 1 ? " op" : " ops")
       << " in " << total.shardings << " shardings of " << total.samples
       << (total.samples == 1 ? " sample\n" : " samples\n");
  }

  void printTallies() {
    for (const auto &[name, tally] : tallies) {
      os << name << ": ";
      if (tally.isWrong)
        os << "wrong\n";
      else
        os << "right in " << tally.shardings << " shardings"
           << (tally.engine == Engine::Interpreter
                   ? ""
                   : std::string(", also ") + getPlace(tally.engine))
           << '\n';
      for (const std::string &missed : tally.missed)
        os << "  " << missed << '\n';
    }
  }

private:
  struct Tally {
    int64_t samples = 0;
    int64_t shardings = 0;
    bool isWrong = false;
    Engine engine = Engine::Interpreter;
    std::vector<std::string> missed;
  };

  LogicalResult readRules() {
    Location nowhere = UnknownLoc::get(context);
    for (StringRef path : check.ruleFiles)
      if (failed(spmd::readRuleFile(path, nowhere, rules)))
        return failure();
    for (const std::string &name : check.opNames)
      required.emplace(name, nowhere);
    if (check.opNames.empty())
      for (const spmd::NamedRule &rule : rules)
        required.emplace(StringRef(rule.opName).split(' ').first,
                         rule.location);
    takesAll = check.opNames.empty() &&
               (!check.sampleFiles.empty() || check.ruleFiles.empty());
    if (takesAll && check.sampleFiles.empty())
      requireRegisteredOps();
    return success();
  }

  /// These dialects have one rule for all their ops, which some samples test.
  static bool sharesRule(OperationName op) {
    return llvm::is_contained({"arith", "linalg", "math"},
                              op.getDialectNamespace());
  }

  void requireRegisteredOps() {
    const auto &table =
        spmd::RuleTable::get(context->getOrLoadDialect<spmd::SpmdDialect>());
    for (RegisteredOperationName op : context->getRegisteredOperations())
      if ((table.find(op.getStringRef()) ||
           op.hasInterface<spmd::ShardingRuleOpInterface>()) &&
          !sharesRule(op))
        required.emplace(op.getStringRef(), UnknownLoc::get(context));
  }

  void requireSamples() {
    for (const auto &[name, location] : required)
      if (!seen.contains(name))
        emitError(location)
                .append("there is no sample of '", name, "' with a rule")
                .attachNote()
            << "a sample is an op in a public function of a file that "
               "follows 'spmd-check rules'";
    if (required.empty() && seen.empty())
      emitError(UnknownLoc::get(context),
                "the samples have no op with a sharding rule");
  }

  void checkModule(StringRef text, StringRef name) {
    OwningOpRef<ModuleOp> module = parseModel(text, name, context);
    if (!module || failed(spmd::attachRules(*module, rules))) {
      hasReadAll = false;
      return;
    }
    spmd::RuleCache cache(*module);
    for (auto function : module->getOps<func::FuncOp>())
      if (function.isPublic() && !function.isExternal())
        checkFunction(function, cache);
  }

  /// Whether the op is wanted, has a rule, and is the first of its kind.
  bool isSample(Operation *op, spmd::RuleCache &cache) {
    std::string name = spmd::getRuleName(op).str();
    if ((!takesAll && !required.contains(name)) ||
        (llvm::none_of(op->getOperands(), spmd::isTensor) &&
         llvm::none_of(op->getResults(), spmd::isTensor)))
      return false;
    FailureOr<const spmd::OpRule *> rule = cache.lookup(op);
    if (succeeded(rule) && !*rule)
      return false;
    seen.insert(name);
    if (failed(rule))
      tallies[name].isWrong = true;
    // Ops with regions may have one rule and different meanings.
    return succeeded(rule) &&
           (op->getNumRegions() != 0 || sampled.insert(*rule).second);
  }

  void checkFunction(func::FuncOp function, spmd::RuleCache &cache) {
    sampled.clear();
    SmallVector<Operation *> ops;
    for (Operation &op : function.front())
      if (isSample(&op, cache))
        ops.push_back(&op);
    if (check.onlyLists) {
      for (Operation *op : ops)
        os << spmd::getRuleName(op) << '\t'
           << FunctionType::get(context, op->getOperandTypes(),
                                op->getResultTypes())
           << '\t' << getRuleText(op).text << '\n';
    } else if (!ops.empty()) {
      for (Sample &sample : extractSamples(function, ops, check.seed)
                                .value_or(std::vector<Sample>()))
        checkSample(sample);
    }
  }

  static spmd::RuleText getRuleText(Operation *op) {
    return spmd::findRuleText(op).value_or(spmd::RuleText());
  }

  void checkSample(Sample &sample) {
    Operation *op = sample.getOp().get();
    Tally &tally = tallies[spmd::getRuleName(op).str()];
    if (tally.isWrong)
      return;
    if (llvm::any_of(llvm::make_second_range(sample.getExpected()), isAllNaN))
      emitError(op->getLoc(),
                "this sample gives only NaN, which shows nothing");
    ++total.samples;
    tally.engine = check.engine;
    for (const Placement &placement : getPlacements(sample.getRule())) {
      ++tally.shardings;
      ++total.shardings;
      if (std::optional<Fault> fault = sample.run(placement, check.engine)) {
        tally.isWrong = true;
        return report(sample, *fault);
      }
    }
    std::string where = findSource(op->getLoc()).withoutFolder().line + ": ";
    for (const std::string &missed : findMissedShardings(sample))
      if (llvm::none_of(tally.missed, [&](StringRef known) {
            return known.ends_with(" misses " + missed);
          }))
        tally.missed.push_back(where + "the rule misses " + missed);
  }

  static void report(Sample &sample, Fault &fault) {
    shrink(sample, fault);
    Operation *op = sample.getOp().get();
    spmd::RuleText rule = getRuleText(op);
    InFlightDiagnostic error = emitError(op->getLoc());
    error << (fault.engine != Engine::Interpreter ? "the kernel of '"
                                                  : "the rule of '")
          << spmd::getRuleName(op) << "' is wrong: " << fault.reason;
    error.attachNote(rule.location) << "the rule is " << rule.text;
    error.attachNote() << "the smallest counterexample is"
                       << describe(sample, fault);
  }

  const RuleCheck &check;
  MLIRContext *context;
  raw_ostream &os;
  spmd::NamedRules rules;
  /// The ops that must have a sample, and where that was asked for.
  std::map<std::string, Location> required;
  bool takesAll = false;
  bool hasReadAll = true;
  std::set<std::string> seen;
  DenseSet<const spmd::OpRule *> sampled;
  std::map<std::string, Tally> tallies;
  Tally total;
};

} // namespace

LogicalResult checkRules(const RuleCheck &check, raw_ostream &os,
                         raw_ostream &errors) {
  std::unique_ptr<MLIRContext> context = createContext(check.plugins);
  context->allowUnregisteredDialects();
  DiagnosticLog log(context.get());
  Checker checker(check, context.get(), os);
  checker.run();
  if (!check.onlyLists)
    checker.printTallies();
  os.flush();
  errors << llvm::join(log.getWarnings(), "")
         << llvm::join(log.getErrors(), "");
  if (!log.getErrors().empty())
    return failure();
  if (!check.onlyLists)
    checker.printSummary();
  return success();
}

} // namespace shardwright::check
