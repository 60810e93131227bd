#include "shardwright/passes/plan/hardware.h"

#include "shardwright/passes/plan/fields.h"
#include "shardwright/rules/text.h"

#include "llvm/Support/Path.h"

using namespace mlir;
using namespace shardwright::document;
using shardwright::spmd::Hardware;

namespace shardwright {
namespace {

constexpr double kOpen = -1;

// The bounds keep every estimate finite.
constexpr Interval kRate = {1e3, 1e30,
                            "a rate per second from 1e3 up, such as 25e9"};
constexpr Interval kDelay = {0, 10, "seconds from 0 to below 10, such as 5e-6"};
constexpr Interval kShare = {0.01, 1 + 1e-9, "a number from 0.01 to 1"};

auto listFigures(Hardware &h) {
  return std::array{&h.memoryBytes,
                    &h.f32Flops,
                    &h.tf32Flops,
                    &h.halfFlops,
                    &h.attentionShare,
                    &h.operationRate,
                    &h.memoryBandwidth,
                    &h.cacheBytes,
                    &h.cacheBandwidth,
                    &h.launchSeconds,
                    &h.withinNode.bandwidth,
                    &h.withinNode.latency,
                    &h.acrossNodes.bandwidth,
                    &h.acrossNodes.latency};
}

FailureOr<Hardware> readPreset(const Node &node) {
  if (failed(readChoice(node, {"a100", "h100", "h200", "cpu"}, "hardware")))
    return failure();
  return spmd::findPreset(node.text).value_or(getUnmeasuredCpu());
}

Reader link(Hardware::Link &link) {
  return [&link](const Node &node) {
    return readFields(node, {{"bandwidth", number(link.bandwidth, kRate)},
                             {"latency", number(link.latency, kDelay)}});
  };
}

FailureOr<Hardware> readMap(const Node &node, StringRef name) {
  Hardware hardware = *spmd::findPreset("h100");
  Reader preset = [&](const Node &value) -> LogicalResult {
    FailureOr<Hardware> found = readPreset(value);
    if (succeeded(found))
      hardware = *found;
    return found;
  };
  Reader memory = [&](const Node &value) -> LogicalResult {
    int64_t bytes = 0;
    if (failed(byteSize(bytes)(value)))
      return failure();
    hardware.memoryBytes = static_cast<double>(bytes);
    return bytes > 0 ? success() : emitExpected(value, "a size such as 80 GB");
  };
  Reader flops = [&](const Node &value) {
    return readFields(value, {{"bf16", number(hardware.halfFlops, kRate)},
                              {"tf32", number(hardware.tf32Flops, kRate)},
                              {"f32", number(hardware.f32Flops, kRate)}});
  };
  if (failed(readFields(
          node, {{"preset", preset},
                 {"memory", memory},
                 {"flops", flops},
                 {"attention_share", number(hardware.attentionShare, kShare)},
                 {"memory_bandwidth", number(hardware.memoryBandwidth, kRate)},
                 {"launch", number(hardware.launchSeconds, kDelay)},
                 {"node_size", integer(hardware.nodeSize, 1)},
                 {"within_node", link(hardware.withinNode)},
                 {"across_nodes", link(hardware.acrossNodes)},
                 {"overlap", boolean(hardware.overlaps)},
                 {"contention", number(hardware.contention, kFraction)}})))
    return failure();
  hardware.name = name;
  return hardware;
}

} // namespace

FailureOr<Hardware> readHardware(const Node &node, StringRef folder) {
  namespace path = llvm::sys::path;
  if (node.kind == Node::Kind::Map)
    return readMap(node, "custom");
  if (node.kind != Node::Kind::Scalar)
    return emitExpected(node, "a name such as h100, a map of rates, or a file");
  if (node.text.find_first_of("./") == std::string::npos)
    return readPreset(node);

  SmallString<128> file(path::is_absolute(node.text) ? "" : folder);
  path::append(file, node.text);
  FailureOr<std::string> text = readInput(file, "the hardware", node.location);
  if (failed(text))
    return failure();
  FailureOr<Node> root = parse(*text, file, node.location.getContext());
  if (failed(root))
    return failure();
  return readMap(*root, path::stem(file));
}

Hardware getUnmeasuredCpu() {
  Hardware cpu{.name = "cpu", .isCpu = true, .nodeSize = 0};
  for (double *figure : listFigures(cpu))
    *figure = kOpen;
  return cpu;
}

bool hasOpenFigures(Hardware hardware) {
  return llvm::any_of(listFigures(hardware),
                      [](const double *figure) { return *figure == kOpen; });
}

void fillOpenFigures(Hardware &hardware, Hardware measured) {
  auto figures = listFigures(hardware), values = listFigures(measured);
  for (auto [figure, value] : llvm::zip_equal(figures, values))
    if (*figure == kOpen)
      *figure = *value;
  if (hardware.nodeSize == 0)
    hardware.nodeSize = measured.nodeSize;
  hardware.threads = measured.threads;
  hardware.ranksPerCore = measured.ranksPerCore;
}

} // namespace shardwright
