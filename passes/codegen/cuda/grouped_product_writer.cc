#include "shardwright/passes/codegen/cuda/grouped_product_writer.h"

#include "shardwright/passes/codegen/cuda/code_writer.h"
#include "shardwright/passes/codegen/cuda/scalar_code.h"
#include "shardwright/passes/codegen/cuda/signature.h"
#include "shardwright/passes/codegen/cuda/tile_library.h"

#include <fmt/ranges.h>

using namespace mlir;

namespace shardwright::cuda {
namespace {

constexpr const char *kLibrary =
#include "shardwright/passes/codegen/cuda/grouped_product.inc"
    ;

/// Several rounds of blocks for each multiprocessor, and few enough that those
/// without a tile cost little.
constexpr int64_t kMaxBlocks = 4096;
/// A position plus a tile stays within 32 bits.
constexpr int64_t kMaxSize = int64_t{1} << 30;

/// A block's part of a result is m x n, and it takes k of the depth at a time.
struct Tiling {
  int64_t m, n, k;
  int64_t warps, warpsDown;
};

/// `height` and `depth` are those of a usual group's product.
Tiling chooseTiling(int64_t height, int64_t width, int64_t depth,
                    int64_t lanes) {
  // With few rows the time is that of reading the weights, so there are many
  // narrow tiles, each with much in flight.
  bool isLow = height <= 16;
  auto chunks = static_cast<int64_t>(
      llvm::PowerOf2Ceil(llvm::divideCeilSigned(depth, lanes)));
  return {.m = isLow          ? 16
               : height <= 64 ? 64
                              : 128,
          .n = isLow || width <= 64 ? 64 : 128,
          .k = std::clamp<int64_t>(chunks, 2, isLow ? 16 : 8) * lanes,
          .warps = height <= 64 ? 4 : 8,
          .warpsDown = isLow ? 1 : 2};
}

int64_t countLanes(const exec::View &view) {
  return 16 / exec::getElementBytes(view.type.getElementType());
}

bool movesInChunks(const exec::View &view) {
  return view.isAligned && view.type.getShape().back() % countLanes(view) == 0;
}

void writeLayout(CodeWriter &out, StringRef name, const exec::View &view) {
  out.open("struct {}", name.str());
  out.line("static constexpr i64 stride = {};", view.strides.end()[-2]);
  out.line("static constexpr bool aligned = {};", movesInChunks(view));
  out.close(";");
}

} // namespace

FailureOr<runtime::Kernel> writeGroupedProduct(exec::BuiltinOp op,
                                               const std::string &symbol,
                                               std::string &source) {
  FailureOr<runtime::GroupedProduct> described = describeGroupedProduct(op);
  if (failed(described))
    return failure();
  const runtime::GroupedProduct &p = *described;
  if (std::max({p.rows, p.groups, p.k, p.n}) > kMaxSize)
    return emitError(op.getLoc())
           << "this grouped product is too large for CUDA: its rows and "
              "columns "
              "must be at most "
           << kMaxSize << "; use a smaller batch, or more microbatches";
  SmallVector<exec::View> views = op.getViews();
  bool transposed = op.getGiven().contains("transposed");
  auto balanced = op.getGiven().getAs<IntegerAttr>("balanced");
  int64_t usualRows = llvm::divideCeilSigned(
      std::clamp<int64_t>(balanced ? balanced.getInt() : p.rows, 1, p.rows),
      p.groups);
  int64_t lanes = countLanes(views[0]);
  Tiling tiling = p.isOuter ? chooseTiling(p.k, p.n, usualRows, lanes)
                            : chooseTiling(usualRows, p.n, p.k, lanes);
  // Each row of a tile has a spare chunk.
  auto countChunks = [&](int64_t side, bool depthFirst) {
    return depthFirst ? tiling.k * (side / lanes + 1)
                      : side * (tiling.k / lanes + 1);
  };

  runtime::Kernel launch{symbol};
  int64_t mostDown = p.isOuter
                         ? p.groups * llvm::divideCeilSigned(p.k, tiling.m)
                         : p.rows / tiling.m + std::min(p.groups, p.rows);
  launch.grid[0] = std::min(std::min(mostDown, kMaxBlocks) *
                                llvm::divideCeilSigned(p.n, tiling.n),
                            kMaxBlocks);
  launch.block[0] = 32 * tiling.warps;
  launch.sharedBytes =
      2 * 16 *
      (countChunks(tiling.m, p.isOuter) + countChunks(tiling.n, !transposed));

  CodeWriter out;
  out.line("");
  out.open("struct {}_problem", symbol);
  out.line("using Element = {};",
           spellType(views[0].type.getElementType()).str());
  out.line("using Result = {};",
           spellType(views[3].type.getElementType()).str());
  out.line("static constexpr bool is_outer = {}, transposed = {}, "
           "accumulate = {};",
           p.isOuter, transposed, p.accumulate);
  out.line("static constexpr int rows = {}, groups = {}, k = {}, n = {};",
           p.rows, p.groups, p.k, p.n);
  out.line("static constexpr int tile_m = {}, tile_n = {}, tile_k = {};",
           tiling.m, tiling.n, tiling.k);
  out.line("static constexpr int warps_down = {}, shared_bytes = {};",
           tiling.warpsDown, launch.sharedBytes);
  out.line("static constexpr i64 group_stride = {};", p.weightStrides[0]);
  writeLayout(out, "left", views[0]);
  writeLayout(out, "weights", views[p.isOuter ? 3 : 1]);
  writeLayout(out, "right", views[p.isOuter ? 1 : 3]);
  out.close(";");
  out.line("");
  out.line("{}", kSkipsRowsComment);
  // One block multiplies while the other waits, if 128 registers are enough.
  bool fitsTwice = p.operandType != runtime::ElementType::F32 &&
                   llvm::all_of(ArrayRef(views).take_front(2), movesInChunks);
  out.open(
      "extern \"C\" __global__ void __launch_bounds__({}, {}) {}(\n    {})",
      launch.block[0], fitsTwice ? 2 : 1, symbol,
      fmt::join(declareViews(views), ", "));
  out.line("grouped::run<{}_problem>({}, {}, {}, {});", symbol,
           views[0].name.str(), views[1].name.str(), views[2].name.str(),
           views[3].name.str());
  out.close();
  source +=
      writeTileLibrary({.warps = tiling.warps}, "") + kLibrary + out.str();
  return launch;
}

} // namespace shardwright::cuda
