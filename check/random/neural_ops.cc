#include "shardwright/check/random/generators.h"
#include "llvm/ADT/StringExtras.h"

using namespace llvm;

namespace shardwright::check {
namespace {

/// An op with optional operands and attributes.
class OptionalParts {
public:
  OptionalParts(ProgramWriter &writer, const Twine &syntax, Variables operands)
      : writer(writer), syntax(syntax.str()), operands(std::move(operands)) {}

  void append(const Twine &text) { syntax += " " + text.str(); }
  void addOperand(StringRef keyword, const Variable &operand) {
    append(keyword + " %");
    operands.push_back(operand);
  }
  void addAttribute(double probability, const Twine &attribute) {
    if (writer.dice.chance(probability))
      attributes.push_back(attribute.str());
  }
  /// Perhaps has a random op count its elements in other sizes.
  void addRealSizes(int64_t rank) {
    if (rank > 0 && writer.dice.chance(0.25))
      addOperand("key", writer.obtain({{writer.dice.between(1, rank)}, "i32"}));
  }
  void emit(ArrayRef<TensorType> types) {
    if (!attributes.empty())
      append("{" + join(attributes, ", ") + "}");
    writer.emitAll(syntax, operands, types);
  }

private:
  ProgramWriter &writer;
  std::string syntax;
  Variables operands;
  std::vector<std::string> attributes;
};

void writeSoftmax(ProgramWriter &w) {
  Variable x = w.pick(Kinds::Floats, 1);
  StringRef name = w.dice.pick({"softmax", "log_softmax"});
  w.emit(formatv("nn.{0} % dim {1}", name, w.dice.below(x.type.rank())), x,
         x.type);
}

void writeNorm(ProgramWriter &w) {
  Variable x = w.pick(Kinds::Floats, 1);
  int64_t axis = w.dice.below(x.type.rank());
  ArrayRef<int64_t> shape = x.type.shape;
  TensorType weight{Shape(shape.drop_front(axis)), x.type.element};
  TensorType statistic{Shape(shape.take_front(axis)), "f32"};

  bool centers = w.dice.chance(0.65);
  OptionalParts op(w, centers ? "nn.layer_norm %" : "nn.rms_norm %", {x});
  if (w.dice.chance(0.7))
    op.addOperand("scale", w.obtain(weight));
  if (centers && w.dice.chance(0.7))
    op.addOperand("bias", w.obtain(weight));
  op.append(formatv("axis {0}", axis));
  // The usual epsilon would magnify the rounding in a nearly constant row.
  op.addAttribute(1, "epsilon = 0.1");
  if (centers)
    op.emit({x.type, statistic, statistic});
  else
    op.emit({x.type, statistic});
}

void writeUniform(ProgramWriter &w) {
  TensorType type = w.pick(Kinds::All).type.withElement("f32");
  OptionalParts op(w, "nn.uniform", {});
  op.addRealSizes(type.rank());
  op.addAttribute(0.3, "seed = 7");
  op.emit(type);
}

void writeCategorical(ProgramWriter &w) {
  Variable x = w.pick(Kinds::Floats, 1);
  int64_t draws =
      w.dice.chance(0.5) ? 1 : w.dice.between(1, x.type.shape.back());
  OptionalParts op(w, "nn.categorical %", {x});
  op.addRealSizes(x.type.rank());
  op.emit(x.type.withSize(x.type.rank() - 1, draws).withElement("i64"));
}

void writeDropout(ProgramWriter &w) {
  Variable x = w.pick(Kinds::Floats);
  OptionalParts op(w, "nn.dropout %", {x});
  if (w.dice.chance(0.2))
    op.append("mode downscale_in_infer");
  if (w.dice.chance(0.15))
    op.addOperand("key", w.obtain({{}, "i64"}));
  else
    op.addRealSizes(x.type.rank());
  op.addAttribute(
      1, formatv("p = {0:f2}", w.dice.pick({0.0, 0.25, 0.25, 0.5, 0.5, 1.0})));
  op.addAttribute(0.1, "is_test");
  op.addAttribute(0.2, "fix_seed, seed = 3");
  op.emit({x.type, x.type.withElement("i1")});
}

void writeAttention(ProgramWriter &w) {
  Variable q = w.pick(Kinds::Floats, 3);
  int64_t headDim = q.type.rank() - 3;
  int64_t sequenceDim = headDim + 1;
  int64_t widthDim = headDim + 2;
  int64_t heads = q.type.shape[headDim];
  int64_t group = w.dice.between(1, 4);
  int64_t keys = w.dice.pick({q.type.shape[sequenceDim], w.dice.between(1, 7)});
  int64_t width = w.dice.pick({q.type.shape[widthDim], w.dice.between(1, 4)});
  TensorType key =
      q.type.withSize(sequenceDim, keys)
          .withSize(headDim, heads % group ? heads : heads / group);

  OptionalParts op(w, "nn.attention %, %, %",
                   {q, w.obtain(key), w.obtain(key.withSize(widthDim, width))});
  if (w.dice.chance(0.4)) {
    TensorType scores = q.type.withSize(widthDim, keys);
    Variable mask = w.obtainBroadcastable(
        w.dice.chance(0.6) ? scores.withElement("i1") : scores);
    op.addOperand("mask", mask);
  }
  op.addRealSizes(q.type.rank());
  if (w.dice.chance(0.25)) {
    TensorType one =
        q.type.withElement("i64").withSize(headDim, 1).withSize(widthDim, 1);
    Variable ofQueries = w.obtainIndices(one.shape, 2);
    Variable ofKeys = w.obtainIndices(
        one.withSize(sequenceDim, 1).withSize(widthDim, keys).shape, 2);
    op.addOperand("documents", ofQueries);
    op.addOperand(",", w.emit("nn.cast %", ofKeys,
                              ofKeys.type.withElement(ofQueries.type.element)));
  }
  op.addAttribute(0.5, w.dice.chance(0.3) ? "causal, window = 2" : "causal");
  op.addAttribute(0.3, "scale = 0.4");
  op.addAttribute(0.3, "dropout = 0.25");
  op.addAttribute(0.2, "penalty = -2.0");
  op.emit({q.type.withSize(widthDim, width),
           q.type.without(widthDim).withElement("f32")});
}

void writeCacheAttention(ProgramWriter &w) {
  Variable q = w.pick(Kinds::Floats, 3);
  if (q.type.rank() != 4) {
    TensorType type = q.type;
    type.shape.assign(q.type.shape.end() - 2, q.type.shape.end());
    type.shape.insert(type.shape.begin(), {1, q.type.size() / type.size()});
    q = w.emit("nn.reshape %", q, type);
  }
  int64_t heads = q.type.shape[1], group = w.dice.between(1, 4);
  int64_t keys = w.dice.between(1, 7), width = w.dice.between(1, 4);
  TensorType key = q.type.withSize(2, keys).withSize(
      1, heads % group ? heads : heads / group);
  Variable length = w.obtain({{}, "i64"}), k = w.obtain(key);
  if (w.dice.chance(0.3))
    k = w.emit("nn.cache_prefix %, %", {k, length}, key);
  OptionalParts op(w, "nn.cache_attention %, %, %, %",
                   {q, k, w.obtain(key.withSize(3, width)), length});
  if (w.dice.chance(0.6)) {
    TensorType scores = q.type.withSize(3, keys);
    op.addOperand("mask", w.obtainBroadcastable(w.dice.chance(0.6)
                                                    ? scores.withElement("i1")
                                                    : scores));
  }
  op.addAttribute(1, "scale = 0.4");
  op.emit(q.type.withSize(3, width));
}

void writeLoss(ProgramWriter &w) {
  Variable x = w.pick(Kinds::Floats, 1);
  TensorType rows = x.type.without(x.type.rank() - 1);
  StringRef reduction = w.dice.pick({"none", "sum", "mean"});
  TensorType loss = reduction == "none" ? rows : TensorType{{}, rows.element};
  bool projects = w.dice.chance(0.4);
  int64_t classes = projects ? w.pickSize() : x.type.shape.back();
  TensorType perClass{{classes}, rows.element};

  Variables operands = {x};
  if (projects)
    operands.push_back(
        w.obtain({{classes, x.type.shape.back()}, rows.element}));
  operands.push_back(w.obtainIndices(rows.shape, classes));
  OptionalParts op(w,
                   projects
                       ? "nn.linear_cross_entropy " + reduction + " %, %, %"
                       : "nn.cross_entropy " + reduction + " %, %",
                   operands);
  // The mean over labels that are all ignored is NaN.
  if (reduction != "mean" || (classes > 2 && rows.size() > 5))
    op.addAttribute(0.5, "ignore_index = 1");
  op.addAttribute(0.3, "label_smoothing = 0.125");
  if (projects) {
    if (w.dice.chance(0.4))
      op.addOperand("bias", w.obtain(perClass));
    op.addAttribute(0.7, formatv("tile_factor = {0}", w.dice.between(1, 4)));
    return op.emit(loss);
  }
  if (w.dice.chance(0.3)) {
    Variable weights = w.emit("nn.sigmoid %", w.obtain(perClass), perClass);
    op.addOperand("weights", w.emit("nn.detach %", weights, perClass));
  }
  op.emit({loss, rows.withElement("f32")});
}

void writeCtcLoss(ProgramWriter &w) {
  Variable x = w.pick(Kinds::Floats, 3);
  if (x.type.rank() > 3)
    x = w.obtain({w.pickShape(3, 3), x.type.element});
  x = w.emit("nn.log_softmax % dim 2", x, x.type);
  int64_t rows = x.type.shape[0], length = w.dice.between(1, 3);
  int64_t classes = x.type.shape[2];
  w.emit(formatv("nn.ctc_loss %, %, %, % {{blank = {0}, zero_infinity}",
                 w.dice.below(classes)),
         {x, w.obtainIndices({rows, length}, classes),
          w.obtainIndices({rows}, x.type.shape[1] + 1),
          w.obtainIndices({rows}, length + 1)},
         {{rows}, "f32"});
}

} // namespace

void writeNeuralOp(ProgramWriter &writer) {
  writer.dice.pick({writeSoftmax, writeSoftmax, writeNorm, writeNorm,
                    writeUniform, writeCategorical, writeDropout, writeDropout,
                    writeAttention, writeAttention, writeCacheAttention,
                    writeLoss, writeLoss, writeLoss, writeCtcLoss})(writer);
}

} // namespace shardwright::check
