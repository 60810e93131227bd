#include "shardwright/passes/codegen/cuda/tile_library.h"

#include "shardwright/passes/codegen/cuda/code_writer.h"

#include <fmt/ranges.h>

#include <set>
#include <vector>

namespace shardwright::cuda {
namespace {

constexpr const char *kTiles =
#include "shardwright/passes/codegen/cuda/tiles.inc"
    ;
constexpr const char *kWarpProducts =
#include "shardwright/passes/codegen/cuda/warp_products.inc"
    ;
constexpr const char *kWarpgroupProducts =
#include "shardwright/passes/codegen/cuda/warpgroup_products.inc"
    ;

/// One `wgmma` whose result `c` has `columns` columns. `operands` is the rest
/// of its text, and counts `inputs` from {0}.
void writeInstruction(CodeWriter &out, const std::string &element,
                      int64_t columns, std::string_view operands,
                      std::string_view inputs) {
  std::vector<std::string> names, results;
  int64_t count = columns / 2;
  for (int64_t i = 0; i < count; ++i) {
    names.push_back(fmt::format("%{}", i));
    results.push_back(fmt::format("\"+f\"(c[{}][{}])", i / 4, i % 4));
  }
  out.line("asm volatile(\"wgmma.mma_async.sync.aligned.m64n{0}k16.f32.{1}.{1} "
           "{{{2}}}, {3};\"",
           columns, element, fmt::join(names, ", "),
           fmt::format(fmt::runtime(operands), count, count + 1, count + 2,
                       count + 3, count + 4));
  out.line("    : {}", fmt::join(results, ", "));
  out.line("    : {} : \"memory\");", inputs);
}

/// The last operands say whether to add to `c`, give the signs of a and b, and
/// say whether to transpose what is in shared memory.
void writeInstructions(CodeWriter &out, const AttentionTiling &tiling,
                       const std::string &element) {
  out.line("template <int Adds>");
  out.open("__device__ __forceinline__ void wgmma_tiles(float (&c)[{}][4], "
           "u64 a, u64 b)",
           tiling.streamedRows / 8);
  writeInstruction(out, element, tiling.streamedRows,
                   "%{0}, %{1}, %{2}, 1, 1, 0, 0",
                   R"("l"(a), "l"(b), "n"(Adds))");
  out.close();
  for (int64_t width : std::set{tiling.keyWidth, tiling.valueWidth}) {
    out.open("__device__ __forceinline__ void wgmma_registers(float "
             "(&c)[{}][4], const u32 (&a)[4], u64 b)",
             width / tiling.parts / 8);
    writeInstruction(out, element, width / tiling.parts,
                     "{{%{0}, %{1}, %{2}, %{3}}}, %{4}, 1, 1, 1, 1",
                     R"("r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b))");
    out.close();
  }
}

} // namespace

std::string writeTileLibrary(const AttentionTiling &tiling,
                             const std::string &element) {
  CodeWriter out;
  out.line("");
  out.line("constexpr int kWarps = {};", tiling.warps);
  out.line("constexpr bool kUsesWarpgroups = {};", tiling.usesWarpgroups);
  if (!tiling.usesWarpgroups)
    return out.str() + kTiles + kWarpProducts;
  writeInstructions(out, tiling, element);
  return out.str() + kTiles + kWarpgroupProducts;
}

} // namespace shardwright::cuda
