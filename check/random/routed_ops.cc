// Layers of experts: routed products, with other ops between them.

#include "shardwright/check/random/generators.h"

using namespace llvm;

namespace shardwright::check {
namespace {

class ExpertsWriter {
public:
  /// The last dimension of `x` has its features, and the others its tokens.
  ExpertsWriter(ProgramWriter &w, const Variable &x)
      : w(w), element(x.type.element),
        tokens(StringRef("abcd").take_front(x.type.rank() - 1)),
        experts(w.dice.pick({1, 2, 3, 4, 6, 8, 8})), ids(chooseExperts(x)) {}

  Variable multiply(const Variable &x, bool keepsSlots) {
    bool hasSlots = x.type.rank() > ids.type.rank();
    int64_t width = w.dice.between(1, 4);
    TensorType weights{{experts, x.type.shape.back(), width}, element};
    bool isTransposed = w.dice.chance(0.5);
    if (isTransposed)
      std::swap(weights.shape[1], weights.shape[2]);
    TensorType type = ids.type.withElement(element);
    if (!keepsSlots)
      type.shape.pop_back();
    type.shape.push_back(width);
    return w.emit(
        formatv(
            "nn.routed_einsum \"{0}{1}h,{2}->{0}{3}i\" %, % by \"{0}k->e\" %",
            tokens, hasSlots ? "k" : "", isTransposed ? "eih" : "ehi",
            keepsSlots ? "k" : ""),
        {x, obtainWeights(weights), ids}, type);
  }

  /// An op on the slots' rows, which may or may not treat them one by one.
  Variable change(const Variable &x) {
    switch (w.dice.below(5)) {
    case 0:
      return w.emit("nn.tanh %", x, x.type);
    case 1:
      return w.emit(
          formatv("nn.concat %, % dim {0}", x.type.rank() - 1),
          {x, w.obtain(x.type)},
          x.type.withSize(x.type.rank() - 1, 2 * x.type.shape.back()));
    case 2:
      return w.emit(
          formatv("nn.softmax % dim {0}", w.dice.below(x.type.rank())), x,
          x.type);
    default:
      return w.emit(w.dice.chance(0.5) ? "nn.mul %, %" : "nn.add %, %",
                    {x, w.obtainBroadcastable(x.type)}, x.type);
    }
  }

private:
  Variable chooseExperts(const Variable &x) {
    int64_t last = x.type.rank() - 1;
    TensorType scores = x.type.withSize(last, experts);
    TensorType best =
        scores.withSize(last, w.dice.between(1, std::min<int64_t>(experts, 3)));
    if (w.dice.chance(0.5))
      return w.obtainIndices(best.shape, w.dice.chance(0.2) ? 1 : experts);
    // New scores have no ties that rounding could break.
    return w.emitAll(formatv("nn.top_k % dim {0}", last), w.addArgument(scores),
                     {best, best.withElement("i64")})[1];
  }

  /// Random annotations alone would seldom split the experts.
  Variable obtainWeights(const TensorType &type) {
    Variable weights = w.obtain(type);
    if (w.dice.chance(0.85))
      weights.name = w.defineScalar(formatv(
          "spmd.constraint {0} <@mesh, [{{\"{1}\", ?}, {{?}, {{?}]> : {2}",
          weights.name, axis, type.str()));
    return weights;
  }

  ProgramWriter &w;
  StringRef element, tokens;
  int64_t experts;
  Variable ids;
  std::string axis = w.module.mesh.pickAxis();
};

} // namespace

void writeExperts(ProgramWriter &writer) {
  Variable x = writer.pick(Kinds::Floats, 1);
  if (x.type.rank() > 3)
    x = writer.obtain({writer.pickShape(2, 3), x.type.element});
  ExpertsWriter experts(writer, x);
  x = experts.multiply(x, /*keepsSlots=*/true);
  for (int64_t count = writer.dice.below(4); count > 0; --count)
    x = experts.change(x);
  if (writer.dice.chance(0.85))
    x = experts.multiply(x, /*keepsSlots=*/writer.dice.chance(0.3));
  if (writer.dice.chance(0.3) && x.type.rank() >= 2)
    writer.emit(formatv("nn.reduce sum % dims [{0}]", x.type.rank() - 2), x,
                x.type.without(x.type.rank() - 2));
}

} // namespace shardwright::check
