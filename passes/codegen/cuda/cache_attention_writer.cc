#include "shardwright/passes/codegen/cuda/cache_attention_writer.h"

#include "shardwright/passes/codegen/cuda/code_writer.h"
#include "shardwright/passes/codegen/cuda/scalar_code.h"
#include "shardwright/passes/codegen/cuda/signature.h"

#include <fmt/ranges.h>

using namespace mlir;

namespace shardwright::cuda {
namespace {

constexpr const char *kLibrary =
#include "shardwright/passes/codegen/cuda/cache_attention.inc"
    ;

std::string spellElement(const exec::View &view) {
  return spellType(view.type.getElementType()).str();
}

/// The elements of a row that move in one access.
int64_t countLanes(const exec::View &view) {
  int64_t lanes = 16 / exec::getElementBytes(view.type.getElementType());
  return view.isAligned && view.type.getShape().back() % lanes == 0 ? lanes : 1;
}

/// A function from the first `count` coordinates to an offset.
void writeLayout(CodeWriter &out, const exec::View &view, size_t count) {
  SmallVector<std::string> parameters, terms;
  for (size_t dim = 0; dim < count; ++dim) {
    parameters.push_back(fmt::format("i64 i{}", dim));
    terms.push_back(fmt::format("i{} * {}", dim, view.strides[dim]));
  }
  out.open("static __device__ __forceinline__ i64 {}_at({})", view.name.str(),
           fmt::join(parameters, ", "));
  out.line("return {};", fmt::join(terms, " + "));
  out.close();
}

void writeProblem(CodeWriter &out, const CacheAttention &p, int64_t threads) {
  out.line("using Element = {};", spellElement(p.q));
  out.line("using MaskElement = {};", p.mask ? spellElement(*p.mask) : "bool");
  const std::pair<const char *, int64_t> sizes[] = {
      {"threads", threads},
      {"groups", p.groups},
      {"served", p.served},
      {"queries", p.queries},
      {"capacity", p.capacity},
      {"rows", p.rows},
      {"tiles", p.tiles},
      {"parts", p.parts},
      {"key_width", p.keyWidth},
      {"key_lanes", countLanes(p.k)},
      {"value_width", p.valueWidth},
      {"value_lanes", countLanes(p.v)}};
  for (auto [name, size] : sizes)
    out.line("static constexpr int {} = {};", name, size);
  out.line("static constexpr bool has_mask = {};", p.mask.has_value());
  out.line("static constexpr float scale = float({:a});", p.scale);
  for (const exec::View &view : {p.q, p.k, p.v})
    writeLayout(out, view, 3);
  writeLayout(out, p.out, 4);
  if (p.mask)
    writeLayout(out, *p.mask, 4);
}

} // namespace

runtime::Kernel writeCacheAttention(const CacheAttention &problem,
                                    const std::string &symbol,
                                    std::string &source) {
  // A thread for each packet of a value.
  int64_t threads =
      problem.valueWidth / countLanes(problem.v) > 128 ? 256 : 128;
  CodeWriter out;
  out.line("");
  out.open("struct {}_problem", symbol);
  writeProblem(out, problem, threads);
  out.close(";");

  SmallVector<std::string> parameters = declareViews(problem.views);
  out.open("extern \"C\" __global__ void __launch_bounds__({}) {}(\n    {})",
           threads, symbol, fmt::join(parameters, ", "));
  out.line("cache_attention::Arguments<{}_problem> a = {{}};", symbol);
  for (const exec::View &view : problem.views)
    out.line("a.{0} = {0};", view.name.str());
  out.line("cache_attention::run(a);");
  out.close();
  source += kLibrary + out.str();

  runtime::Kernel launch{symbol};
  launch.grid[0] = problem.countItems();
  launch.block[0] = threads;
  return launch;
}

} // namespace shardwright::cuda
