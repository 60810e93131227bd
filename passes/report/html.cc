#include "shardwright/passes/report/html.h"

#include "llvm/Support/JSON.h"

using namespace mlir;
using llvm::json::OStream;

namespace shardwright::report {
namespace {

constexpr StringLiteral kPage =
#include "shardwright/passes/report/page.html.inc"
    ;
constexpr StringLiteral kStyle =
#include "shardwright/passes/report/page.css.inc"
    ;
constexpr StringLiteral kScript =
#include "shardwright/passes/report/page.js.inc"
    ;

std::string abbreviate(const Source &source) {
  return source.module + "  " + source.withoutFolder().line;
}

void write(OStream &json, const GraphNode &node) {
  json.attribute("kind", node.kind);
  json.attribute("name", node.name);
  json.attribute("type", node.type);
  json.attribute("layout", node.layout);
  json.attribute("source", abbreviate(node.source));
  json.attribute("block", node.block);
  json.attribute("inputs", llvm::json::Array(node.inputs));
}

void write(OStream &json, const MemorySample &sample) {
  json.attribute("bytes", sample.bytes);
  json.attribute("source", abbreviate(findSource(sample.location)));
}

std::string buildData(const Report &report, ArrayRef<GraphNode> graph,
                      ArrayRef<MemorySample> memory) {
  std::string data;
  llvm::raw_string_ostream os(data);
  OStream json(os);
  auto writeList = [&](StringRef key, auto items) {
    json.attributeArray(key, [&] {
      for (const auto &item : items)
        json.object([&] { write(json, item); });
    });
  };
  json.object([&] {
    json.attributeBegin("report");
    json.rawValue([&](raw_ostream &raw) { printJson(report, raw); });
    json.attributeEnd();
    writeList("graph", graph);
    writeList("memory", memory);
  });
  return data;
}

} // namespace

void printHtml(const Report &report, ArrayRef<GraphNode> graph,
               ArrayRef<MemorySample> memory, raw_ostream &os) {
  StringRef rest = kPage;
  auto printUpTo = [&](StringRef placeholder) {
    auto [before, after] = rest.split(placeholder);
    os << before;
    rest = after;
  };
  printUpTo("@STYLE@");
  os << kStyle;
  printUpTo("@DATA@");
  // Without a '<', no name can end the element that holds the data.
  std::string data = buildData(report, graph, memory);
  llvm::interleave(llvm::split(data, '<'), os, "\\u003c");
  printUpTo("@SCRIPT@");
  os << kScript << rest;
}

} // namespace shardwright::report
