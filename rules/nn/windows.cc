#include "shardwright/dialects/nn/window_ops.h"
#include "shardwright/rules/nn/rules.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace shardwright::nn {
namespace {

/// The parts of a rule that have a word for each sliding dimension.
struct Words {
  explicit Words(ArrayRef<Slide> slides) {
    auto times = [](int64_t number) {
      return number == 1 ? "" : std::to_string(number) + " * ";
    };
    for (auto [i, slide] : llvm::enumerate(slides)) {
      windows += llvm::formatv(" [{1}s{0} + {2}k{0} - padding.{0}]", i,
                               times(slide.stride), times(slide.dilation));
      places += " s" + std::to_string(i);
      taps += " k" + std::to_string(i);
    }
  }

  std::string windows, places, taps;
};

} // namespace

/// Every device adds the padding, so a sum would count it more than once.
static std::string writeWindowsRule(Operation *any) {
  auto op = cast<WindowsOp>(any);
  Words words(op.getSlides());
  bool zero = op.getValue() == Builder(op).getZeroAttr(op.getValue().getType());
  return llvm::formatv("x(a...{0} b...) -> y(a...{1} b...{2})  length a... = "
                       "dim; fill x = value; keeps {3}max min: x -> y",
                       words.windows, words.places, words.taps,
                       zero ? "sum " : "");
}

static std::string writeOverlapAddRule(Operation *op) {
  Words words(cast<OverlapAddOp>(op).getSlides());
  return llvm::formatv("y(a...{1} b...{2}) -> x(a...{0} b...)  length a... = "
                       "dim; expand{1}; keeps sum: y -> x",
                       words.windows, words.places, words.taps);
}

/// In `rule`, {0} is the image `x`, {1} the weight `w`, {2} the features `y`,
/// and {3} the factors that count the windows.
static auto fillIn(const char *rule) {
  return [rule](Operation *op) -> std::string {
    Words words(ConvolutionTensors::of(op)->slides);
    return llvm::formatv(/*Validate=*/false, rule,
                         "x(n (g c)" + words.windows + ")",
                         "w((g f) c" + words.taps + ")",
                         "y(n (g f)" + words.places + ")", words.places)
               .str() +
           "; product n g f c" + words.places + words.taps;
  };
}

void addWindowRules(spmd::RuleTable &rules) {
  rules.add("nn.windows", writeWindowsRule);
  rules.add("nn.overlap_add", writeOverlapAddRule);
  rules.add("nn.convolution",
            fillIn("{0}, {1} -> {2}  reduce sum c; keeps sum: x | w -> y"));
  rules.add("nn.convolution_transpose",
            fillIn("{2}, {1} -> {0}  reduce sum f; expand{3};"
                   " keeps sum: y | w -> x"));
  rules.add("nn.convolution_weight_grad",
            fillIn("{0}, {2} -> {1}  reduce sum n{3}; masks{3}; positional;"
                   " keeps sum: x | y -> w"));
}

} // namespace shardwright::nn
