#include "shardwright/passes/import/custom/body.h"

#include "shardwright/dialects/nn/layout_ops.h"

#include "llvm/ADT/SetVector.h"

using namespace mlir;
using namespace shardwright::spmd;

namespace shardwright::nn {

void separateConstants(Block &body) {
  SetVector<Operation *> constants;
  for (Operation &op : body.without_terminator())
    if (op.getNumResults() == 1 && op.getNumRegions() == 0 &&
        isMemoryEffectFree(&op) &&
        llvm::all_of(op.getOperands(), [&](Value operand) {
          return constants.contains(operand.getDefiningOp());
        }))
      constants.insert(&op);
  // Each level of sharing may double the copies.
  constexpr int kMaxCopies = 1024;
  int copies = 0;
  for (Operation *op : llvm::reverse(constants))
    while (!op->use_empty() && !op->hasOneUse() &&
           (op->getNumOperands() == 0 || ++copies <= kMaxCopies))
      op->use_begin()->set(OpBuilder(op).clone(*op)->getResult(0));
}

namespace {

constexpr int64_t kUnknown = -1;

class Resizer {
public:
  explicit Resizer(CustomOp op) : op(op), body(*op.getBody()) {}

  LogicalResult run(RuleCache &rules) {
    for (Operation &inner : body.without_terminator()) {
      FailureOr<const OpRule *> rule = rules.lookup(&inner);
      if (failed(rule))
        return failure();
      if (!*rule)
        return refuse(&inner);
      sites.push_back(
          {&inner, *rule, Shape((*rule)->factors.size(), kUnknown)});
    }
    if (failed(fix(body.getArguments(), op.getInputs())) ||
        failed(fix(body.back().getOperands(), op.getResults())))
      return failure();
    while (deduce() || guess(/*inKnownDim=*/true) || guess(false)) {
    }
    for (Site &site : sites)
      if (!agrees(site))
        return refuse(site.op);
    for (auto &[value, shape] : shapes)
      Value(value).setType(getTensorType(value).clone(shape));
    return success();
  }

private:
  /// One of the body's ops, and the new sizes of its factors.
  struct Site {
    Operation *op;
    const OpRule *rule;
    Shape sizes;
  };

  LogicalResult refuse(Operation *inner) {
    InFlightDiagnostic error = emitError(op.getLoc());
    error << "the body of '" << op.getOpName() << "' does not fit "
          << FunctionType::get(op.getContext(), op.getOperandTypes(),
                               op.getResultTypes());
    error.attachNote(inner->getLoc())
        << "this " << inner->getName()
        << " cannot take the new sizes; add a function for them";
    return error;
  }

  Shape &getNewShape(Value value) {
    return shapes.try_emplace(value, getRank(value), kUnknown).first->second;
  }

  LogicalResult fix(ValueRange inner, ValueRange outer) {
    for (auto [value, model] : llvm::zip_equal(inner, outer)) {
      Shape shape(getShape(model));
      if (shapes.try_emplace(value, shape).first->second != shape)
        return refuse(&body.back());
    }
    return success();
  }

  /// Calls `visit` on each dimension, with its old size and its new one.
  void
  forEachDim(Site &site,
             function_ref<void(const DimFactors &, int64_t, int64_t &)> visit) {
    for (auto [index, tensor] : llvm::enumerate(site.rule->tensors))
      for (auto [position, dim] : llvm::enumerate(tensor.dims))
        // A slice's bounds, or a pad's counts, hold for the old sizes alone.
        visit(!dim.empty() && site.rule->hasWindow(dim[0]) ? DimFactors() : dim,
              tensor.type.getDimSize(position),
              getNewShape(getTensor(site.op, index))[position]);
  }

  static SmallVector<unsigned> getUnknown(const Site &site,
                                          const DimFactors &dim) {
    return llvm::filter_to_vector(
        dim, [&](unsigned factor) { return site.sizes[factor] == kUnknown; });
  }

  static int64_t multiplyKnown(const Site &site, const DimFactors &dim) {
    int64_t product = 1;
    for (unsigned factor : dim)
      product *= site.sizes[factor] == kUnknown ? 1 : site.sizes[factor];
    return product;
  }

  /// Fills in the sizes that follow from others. Returns whether there were
  /// any.
  bool deduce() {
    bool progress = false;
    for (Site &site : sites)
      forEachDim(site, [&](const DimFactors &dim, int64_t old, int64_t &size) {
        SmallVector<unsigned> unknown = getUnknown(site, dim);
        int64_t known = multiplyKnown(site, dim);
        if (size == kUnknown && unknown.empty())
          size = dim.empty() ? old : known;
        else if (size != kUnknown && unknown.size() == 1)
          site.sizes[unknown[0]] = size / std::max<int64_t>(known, 1);
        else
          return;
        progress = true;
      });
    return progress;
  }

  /// Lets one minor factor keep its size.
  bool guess(bool inKnownDim) {
    bool done = false;
    for (Site &site : sites)
      forEachDim(site, [&](const DimFactors &dim, int64_t, int64_t &size) {
        SmallVector<unsigned> unknown = getUnknown(site, dim);
        if (done || unknown.empty() || (inKnownDim && size == kUnknown))
          return;
        site.sizes[unknown.back()] = site.rule->factors[unknown.back()].size;
        done = true;
      });
    return done;
  }

  /// A dimension without factors, such as a slice's, means something else at
  /// another size; so does a table of constants, or a reshape's remainder.
  bool agrees(Site &site) {
    bool agree = true;
    forEachDim(site, [&](const DimFactors &dim, int64_t old, int64_t &size) {
      agree &= size == (dim.empty() ? old : multiplyKnown(site, dim));
    });
    if (isa<ConstantOp, ReshapeOp>(site.op))
      for (auto [factor, size] : llvm::zip(site.rule->factors, site.sizes))
        agree &= factor.kind != FactorKind::Whole || size == kUnknown ||
                 size == factor.size;
    return agree;
  }

  CustomOp op;
  Block &body;
  std::vector<Site> sites;
  DenseMap<Value, Shape> shapes;
};

} // namespace

bool hasOwnTypes(CustomOp op) {
  return op.getBody()->getArgumentTypes() == op.getOperandTypes() &&
         op.getBody()->back().getOperandTypes() == op.getResultTypes();
}

LogicalResult resizeBody(CustomOp op, RuleCache &rules) {
  if (hasOwnTypes(op))
    return success();
  separateConstants(*op.getBody());
  return Resizer(op).run(rules);
}

} // namespace shardwright::nn
