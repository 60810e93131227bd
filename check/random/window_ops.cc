// Sliding windows and convolutions. Training brings in their other gradients.

#include "shardwright/check/random/generators.h"
#include "llvm/ADT/Sequence.h"

using namespace llvm;

namespace shardwright::check {
namespace {

/// Random windows along some dimensions.
struct Slides {
  /// `given` are the dimensions' sizes, or the windows' counts if
  /// `countsGiven`.
  Slides(Dice &dice, ArrayRef<int64_t> given, bool countsGiven) {
    Shape strides, dilations, padding;
    for (int64_t known : given) {
      taps.push_back(dice.between(1, given.size() > 1 ? 3 : 4));
      strides.push_back(dice.pick({1, 1, 2, 3}));
      dilations.push_back(dice.pick({1, 1, 2}));
      padding.push_back(dice.pick({0, 0, 1, 1, 2, -1}));
      // What the windows cover beyond one stride each, less all the padding.
      int64_t excess = (taps.back() - 1) * dilations.back() + 1 -
                       strides.back() - padding.back() - dice.below(3);
      int64_t other = countsGiven ? known * strides.back() + excess
                                  : (known - excess) / strides.back();
      others.push_back(std::max<int64_t>(other, 1));
    }
    text = formatv(" strides [{0}] dilations [{1}] padding [{2}]",
                   joinNumbers(strides), joinNumbers(dilations),
                   joinNumbers(padding));
  }

  /// `type` with the counts in place of the sizes, or the reverse.
  TensorType resize(TensorType type, int64_t first) const {
    llvm::copy(others, type.shape.begin() + first);
    return type;
  }

  Shape taps, others;
  std::string text;
};

void writeWindows(ProgramWriter &w) {
  Variable x = w.pick(Kinds::Numbers, 1);
  int64_t dim = w.dice.below(x.type.rank());
  int64_t count = w.dice.between(1, std::min<int64_t>(x.type.rank() - dim, 2));
  Slides slides(w.dice, ArrayRef(x.type.shape).slice(dim, count), false);
  TensorType type = slides.resize(x.type, dim);
  type.shape.append(slides.taps);
  w.emit(formatv("nn.windows % dim {0}{1} {{value = {2}{3} : {4}}", dim,
                 slides.text, w.dice.pick({0, 0, 2}),
                 x.type.is(Kinds::Floats) ? ".0" : "", x.type.element),
         x, type);
}

void writeOverlapAdd(ProgramWriter &w) {
  Variable x = w.pick(Kinds::Floats, 2);
  int64_t dim = w.dice.below(x.type.rank() - 1);
  Slides slides(w.dice, x.type.shape[dim], true);
  w.emit(formatv("nn.overlap_add % dim {0}{1}", dim, slides.text), x,
         slides.resize(x.type.without(x.type.rank() - 1), dim));
}

void writeConvolution(ProgramWriter &w) {
  Variable x = w.pick(Kinds::Floats, 3);
  if (x.type.rank() > 5)
    return writeWindows(w);
  bool isTransposed = w.dice.chance(0.3);
  int64_t channels = x.type.shape[1];
  int64_t groups = w.dice.pick<int64_t>({1, 1, 2, 3, channels});
  groups = channels % groups == 0 ? groups : 1;
  int64_t made = w.dice.between(1, 3);
  Slides slides(w.dice, ArrayRef(x.type.shape).drop_front(2), isTransposed);

  TensorType weight{isTransposed ? Shape{channels, made}
                                 : Shape{groups * made, channels / groups},
                    x.type.element};
  weight.shape.append(slides.taps);
  w.emit(formatv("nn.convolution{0} %, %{1}", isTransposed ? "_transpose" : "",
                 slides.text),
         {x, w.obtain(weight)},
         slides.resize(x.type.withSize(1, groups * made), 2));
}

} // namespace

void writeWindowOp(ProgramWriter &writer) {
  writer.dice.pick({writeWindows, writeOverlapAdd, writeConvolution,
                    writeConvolution})(writer);
}

} // namespace shardwright::check
