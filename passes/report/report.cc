#include "shardwright/passes/report/report.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace shardwright::report {

int64_t Report::getDeviceCount() const {
  int64_t devices = 1;
  for (const MeshAxis &axis : mesh)
    devices *= axis.size;
  return devices;
}

int64_t Report::getBytes(StringRef role, int64_t stage) const {
  int64_t bytes = 0;
  for (const Tensor &tensor : tensors)
    bytes += tensor.role == role && tensor.isOn(stage) ? tensor.localBytes : 0;
  return bytes;
}

int64_t Report::getTemporaryBytes(int64_t stage) const {
  return stages.empty() ? temporaryBytes : stages[stage].temporaryBytes;
}

int64_t Report::getTotalBytes(int64_t stage) const {
  int64_t bytes = getTemporaryBytes(stage);
  for (const Tensor &tensor : tensors)
    bytes += tensor.isOn(stage) ? tensor.localBytes : 0;
  return bytes;
}

int64_t Report::getFullestStage() const {
  int64_t fullest = 0;
  for (int64_t stage = 1; stage < std::ssize(stages); ++stage)
    if (getTotalBytes(stage) > getTotalBytes(fullest))
      fullest = stage;
  return fullest;
}

double Report::getDuration() const {
  double duration = 0;
  for (const Stage &stage : stages)
    if (!stage.work.empty())
      duration = std::max(duration, stage.work.back().end);
  return duration;
}

double Report::getIdleShare() const {
  double available = getDuration() * static_cast<double>(stages.size()),
         busy = 0;
  for (const Stage &stage : stages)
    for (const Stage::Work &work : stage.work)
      busy += work.end - work.begin;
  return available > 0 ? 1 - busy / available : 0;
}

std::string formatAxis(spmd::AxisAttr axis) {
  if (axis.isWhole())
    return axis.getName().str();
  return llvm::formatv("{0}:({1}){2}", axis.getName().getValue(),
                       axis.getPreSize(), axis.getSubSize());
}

std::string formatQuantity(double value, StringRef unit) {
  if (value < 1000)
    return llvm::formatv("{0:F0} {1}", value, unit);
  StringRef prefixes = "kMGTPE";
  for (value /= 1000; value >= 999.95 && prefixes.size() > 1; value /= 1000)
    prefixes = prefixes.drop_front();
  return llvm::formatv(value < 9.995 ? "{0:F2} {1}{2}" : "{0:F1} {1}{2}", value,
                       prefixes.front(), unit);
}

} // namespace shardwright::report
