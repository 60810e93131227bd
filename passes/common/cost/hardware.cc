#include "shardwright/passes/common/cost/hardware.h"

using namespace mlir;

namespace shardwright::spmd {

static double getRate(const Hardware &hardware,
                      ProductWork::Operands operands) {
  return std::array{hardware.f32Flops, hardware.tf32Flops,
                    hardware.halfFlops}[static_cast<int>(operands)];
}

double Hardware::getProductSeconds(const ProductWork &product) const {
  auto [batch, m, n, k, operands] = product;
  double elementBytes = operands == ProductWork::Operands::Half ? 2 : 4;
  return 2 * batch * m * n * k / getRate(*this, operands) +
         getKernelSeconds(batch * (m * k + k * n + m * n) * elementBytes);
}

double Hardware::getAttentionSeconds(double flops,
                                     ProductWork::Operands operands) const {
  return launchSeconds + 2 * flops / getRate(*this, operands);
}

double Hardware::getKernelSeconds(double bytes) const {
  return launchSeconds + bytes / memoryBandwidth;
}

double Hardware::getCollectiveSeconds(LayoutChange, ArrayRef<RankRun> group,
                                      double bytesSent) const {
  bool leavesNode = llvm::any_of(group, [&](RankRun run) {
    return run.size > 1 && run.stride * run.size > nodeSize;
  });
  const Link &link = leavesNode ? acrossNodes : withinNode;
  return link.latency + bytesSent / link.bandwidth;
}

std::optional<Hardware> findPreset(StringRef name) {
  if (name != "h100")
    return std::nullopt;
  return Hardware{name.str(), 80e9, 50e12,         370e12,       750e12, 2.7e12,
                  3e-6,       8,    {350e9, 1e-5}, {45e9, 2e-5}, true};
}

} // namespace shardwright::spmd
