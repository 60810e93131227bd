#include "shardwright/passes/codegen/cuda/attention_writer.h"

#include "shardwright/dialects/nn/neural_ops.h"
#include "shardwright/dialects/spmd/position.h"
#include "shardwright/passes/codegen/cuda/code_writer.h"
#include "shardwright/passes/codegen/cuda/scalar_code.h"
#include "shardwright/passes/codegen/cuda/signature.h"
#include "shardwright/passes/codegen/cuda/tile_library.h"

#include "llvm/ADT/TypeSwitch.h"
#include <fmt/ranges.h>

using namespace mlir;

namespace shardwright::cuda {
namespace {

constexpr const char *kLibrary =
#include "shardwright/passes/codegen/cuda/attention.inc"
    ;

constexpr int64_t kMaxWidth = 256;
/// Sums of a few positions and a window stay within 32 bits.
constexpr int64_t kMaxLength = int64_t{1} << 28;
/// What the blocks that run at one time may stream: most of an A100's cache.
constexpr int64_t kSectionBytes = 32 << 20;

std::string spellFloat(double number) {
  return fmt::format("float({:a})", number);
}

class AttentionWriter {
public:
  AttentionWriter(exec::BuiltinOp op, const std::string &symbol,
                  bool hasWarpgroups)
      : op(op), symbol(symbol), kernel(op.getKind().rsplit('.').second),
        views(op.getViews()), q(find("q")->type.getShape()),
        v(find("v")->type.getShape()),
        tiling(AttentionTiling::choose(getShape(), hasWarpgroups)) {}

  runtime::Kernel write(std::string &source) {
    out.line("");
    out.open("struct {}_problem", symbol);
    writeSizes();
    writeOptions();
    for (const exec::View &view : views)
      if (view.name != "key" && view.name != "place")
        writeLayout(view);
    writeLayout({.name = "draws",
                 .type = find("q")->type.clone(replaceBack(q, getKeys())),
                 .strides = getIntegers("score_strides")});
    writeRealIndex();
    out.close(";");
    writeEntry();
    source += writeTileLibrary(tiling, spellElement()) + kLibrary + out.str();

    runtime::Kernel launch{symbol};
    launch.grid[0] =
        countKeptHeads() * tiling.parts *
        llvm::divideCeilSigned(getKept().end()[-2], tiling.keptRows);
    launch.block[0] = 32 * tiling.warps;
    launch.sharedBytes = tiling.sharedBytes;
    return launch;
  }

private:
  const exec::View *find(StringRef name) const {
    const auto *found = llvm::find_if(
        views, [&](const exec::View &view) { return view.name == name; });
    return found == views.end() ? nullptr : found;
  }

  static SmallVector<int64_t> replaceBack(ArrayRef<int64_t> shape,
                                          int64_t size) {
    SmallVector<int64_t> result(shape);
    result.back() = size;
    return result;
  }

  bool isPlain() const {
    return !find("mask") && !find("key_documents") && q.end()[-2] % 64 == 0 &&
           getKeys() % 64 == 0 && q.back() % 8 == 0 && v.back() % 8 == 0 &&
           find("q")->isAligned && find("k")->isAligned && find("v")->isAligned;
  }

  AttentionShape getShape() {
    return {kernel == "forward" ? AttentionKernel::Forward
            : keepsKeys()       ? AttentionKernel::KeyGradients
                                : AttentionKernel::QueryGradient,
            q.back(),
            v.back(),
            isPlain(),
            getNumber("dropout").value_or(0) > 0,
            find("place") != nullptr};
  }

  std::string spellElement() const {
    return spellType(find("q")->type.getElementType()).str();
  }

  bool keepsKeys() const { return kernel == "key_gradients"; }
  ArrayRef<int64_t> getKept() const { return keepsKeys() ? v : q; }

  /// Over the whole batch.
  int64_t countKeptHeads() const {
    return ShapedType::getNumElements(getKept().drop_back(2));
  }

  /// The most heads that divide all, and whose streams fit in the cache.
  int64_t countSectionHeads() const {
    int64_t heads = countKeptHeads();
    int64_t rows =
        ShapedType::getNumElements((keepsKeys() ? q : v).drop_back());
    double bytesPerHead = 2.0 * static_cast<double>(q.back() + v.back()) *
                          static_cast<double>(rows) /
                          static_cast<double>(heads);
    int64_t section = std::clamp<int64_t>(
        static_cast<int64_t>(kSectionBytes / bytesPerHead), 1, heads);
    while (heads % section != 0)
      --section;
    return section;
  }

  int64_t getKeys() const { return v.end()[-2]; }

  std::optional<double> getNumber(StringRef name) {
    if (auto integer = op.getGiven().getAs<IntegerAttr>(name))
      return static_cast<double>(integer.getInt());
    if (auto real = op.getGiven().getAs<FloatAttr>(name))
      return real.getValueAsDouble();
    return std::nullopt;
  }

  ArrayRef<int64_t> getIntegers(StringRef name) {
    return op.getGiven().getAs<DenseI64ArrayAttr>(name).asArrayRef();
  }

  void define(StringRef type, StringRef name, const auto &value) {
    out.line("static constexpr {} {} = {};", type.str(), name.str(), value);
  }

  void writeSizes() {
    out.line("using Element = {};", spellElement());
    define("int", "heads", q.end()[-3]);
    define("int", "groups", v.end()[-3]);
    define("int", "queries", q.end()[-2]);
    define("int", "keys", getKeys());
    define("int", "key_width", tiling.keyWidth);
    define("int", "value_width", tiling.valueWidth);
    define("int", "kept_rows", tiling.keptRows);
    define("int", "streamed_rows", tiling.streamedRows);
    define("int", "parts", tiling.parts);
    define("int", "section_heads", countSectionHeads());
    define("int", "shared_bytes", tiling.sharedBytes);
  }

  void writeOptions() {
    const exec::View *mask = find("mask");
    Type maskType = mask ? mask->type.getElementType() : nullptr;
    std::optional<double> window = getNumber("window");
    std::optional<double> penalty = getNumber("penalty");
    bool causal = getNumber("causal").has_value();
    bool hasScoresGrad = find("scores_grad") != nullptr;
    out.line("using MaskElement = {};",
             mask ? spellType(maskType).str() : "bool");
    define("bool", "has_mask", mask != nullptr);
    define("bool", "adds_mask", mask && isa<FloatType>(maskType));
    const exec::View *documents = find("key_documents");
    out.line("using Document = {};",
             documents ? spellType(documents->type.getElementType()).str()
                       : "i32");
    define("bool", "has_documents", documents != nullptr);
    define("bool", "skips_documents",
           find("key_spans") && !penalty && !hasScoresGrad);
    define("bool", "is_part", find("place") != nullptr);
    define("bool", "causal", causal);
    define("int", "window",
           std::min<double>(window.value_or(2 * kMaxLength), 2 * kMaxLength));
    define("bool", "has_penalty", penalty.has_value());
    define("float", "penalty", spellFloat(penalty.value_or(0)));
    define("bool", "has_scores_grad", hasScoresGrad);
    define("bool", "skips_tiles", causal && !penalty && !hasScoresGrad);
    define("bool", "empty_rows_are_nan",
           getNumber("plain_softmax") || !(mask || window || documents));
    define("float", "scale",
           spellFloat(getNumber("scale").value_or(
               1 / std::sqrt(static_cast<double>(q.back())))));

    double p = getNumber("dropout").value_or(0);
    bool draws = p > 0 && p < 1;
    define("bool", "has_dropout", draws);
    define("float", "dropout_factor", spellFloat(p < 1 ? 1 / (1 - p) : 0));
    define("i32", "keep_from",
           draws ? static_cast<int64_t>(std::floor(p * 0x1p32) - 0x1p31) : 0);
  }

  /// A view has the batch's dimensions, the heads, the rows and perhaps the
  /// columns.
  void writeLayout(const exec::View &view) {
    ArrayRef<int64_t> shape = view.type.getShape(), strides = view.strides;
    size_t headDim = q.size() - 3;
    out.open("struct {}", view.name.str());
    define("int", "rows", shape[headDim + 1]);
    define("i64", "row_stride", strides[headDim + 1]);
    if (shape.size() == q.size()) {
      define("int", "columns", shape.back());
      define("i64", "column_stride", strides.back());
      define("bool", "aligned", view.isAligned && shape.back() % 8 == 0);
    }
    std::string start = fmt::format("i64(head) * {}", strides[headDim]);
    int64_t inner = 1;
    for (size_t dim = headDim; dim-- > 0; inner *= shape[dim])
      if (shape[dim] > 1 && strides[dim] != 0)
        start += fmt::format(" + i64(batch / {}U % {}U) * {}", inner,
                             shape[dim], strides[dim]);
    out.open(
        "static __device__ __forceinline__ i64 start(u32 batch, int head)");
    out.line("return {};", start);
    out.close();
    out.close(";");
  }

  /// The key, if it is a vector, is followed by the real sizes.
  int64_t countRealSizes() const {
    const exec::View *key = find("key");
    return key ? key->type.getNumElements() - 1 : 0;
  }

  /// The index of a row's first score, had the scores no padding.
  void writeRealIndex() {
    ArrayRef<int64_t> strides = getIntegers("score_strides");
    int64_t sized = countRealSizes();
    define("bool", "has_padded_keys", sized == std::ssize(strides));
    out.open("static __device__ __forceinline__ u64 real_index(u64 row, "
             "const u64 *sizes)");
    if (sized == 0) {
      out.line("return row;");
      return out.close();
    }
    out.line("u64 index = row / {}ULL;", strides.front());
    for (int64_t dim = 1; dim < sized; ++dim)
      out.line("index = index * sizes[{}] + row % {}ULL / {}ULL;",
               dim * find("key")->strides.front(), strides[dim - 1],
               strides[dim]);
    out.line("return index * {0}ULL + row % {0}ULL;", strides[sized - 1]);
    out.close();
  }

  /// The sum of the scalars, each times its factor in the list `name`.
  std::string spellSum(StringRef name) {
    std::string sum = "0";
    for (auto [index, factor] : llvm::enumerate(getIntegers(name)))
      if (factor != 0)
        sum += fmt::format(" + s{} * {}", index, factor);
    return sum;
  }

  void writeEntry() {
    SmallVector<std::string> parameters = declareViews(views);
    for (size_t index : llvm::seq(op.getScalars().size()))
      parameters.push_back(fmt::format("i64 s{}", index));
    out.open(
        "extern \"C\" __global__ void __launch_bounds__({}, {}) {}(\n    {})",
        32 * tiling.warps, tiling.residentBlocks, symbol,
        fmt::join(parameters, ", "));
    out.line("attention::Arguments<{}_problem> a = {{}};", symbol);
    for (const exec::View &view : views)
      if (view.name == "key")
        out.line("a.seed = i{}(*key);", view.type.getElementTypeBitWidth());
      else if (view.name != "place")
        out.line("a.{0} = {0};", view.name.str());
    if (countRealSizes() > 0 && getNumber("dropout").value_or(0) > 0)
      out.line("a.sizes = key + {};", find("key")->strides.front());
    out.line("a.stream = {};", spellSum("stream"));
    out.line("a.first_query = {};", spellSum("first_query"));
    out.line("a.first_score = {};", spellSum("first_score"));
    if (const exec::View *place = find("place"))
      out.line("attention::move_to(a, place[0], place[{0}], place[2 * {0}]);",
               place->strides.front());
    out.line("attention::{}(a);", kernel.str());
    out.close();
  }

  exec::BuiltinOp op;
  const std::string &symbol;
  StringRef kernel;
  SmallVector<exec::View> views;
  ArrayRef<int64_t> q, v;
  AttentionTiling tiling;
  CodeWriter out;
};

template <typename OpT>
bool fitsKernels(OpT op) {
  Type type = nn::getElementType(op.getQ());
  ArrayRef<int64_t> q = nn::getShape(op.getQ()), v = nn::getShape(op.getV());
  auto fits = [](ArrayRef<int64_t> shape) {
    return !llvm::is_contained(shape, 0) && shape.back() <= kMaxWidth &&
           ShapedType::getNumElements(shape.drop_back()) <= INT32_MAX / 2;
  };
  spmd::Position position(op);
  int64_t length =
      std::max(position.result(0).globalShape().end()[-2], v.end()[-2]);
  if constexpr (requires { op.getPlace(); })
    length = std::max({length, op.getAllQueries(), op.getAllKeys()});
  // With split keys the op is a ring, whose parts have the kernels.
  return (type.isF16() || type.isBF16()) && fits(q) && fits(v) &&
         length <= kMaxLength &&
         !position.operand(op.getKMutable().getOperandNumber())
              .isSplit(std::ssize(v) - 2);
}

} // namespace

bool hasAttentionKernel(Operation *op) {
  return llvm::TypeSwitch<Operation *, bool>(op)
      .Case<nn::AttentionOp, nn::AttentionGradOp, nn::AttentionPartOp,
            nn::AttentionPartGradOp>([](auto own) { return fitsKernels(own); })
      .Default(false);
}

runtime::Kernel writeAttention(exec::BuiltinOp op, const std::string &symbol,
                               bool hasWarpgroups, std::string &source) {
  return AttentionWriter(op, symbol, hasWarpgroups).write(source);
}

} // namespace shardwright::cuda
