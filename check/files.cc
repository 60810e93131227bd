#include "shardwright/check/files.h"

#include "shardwright/runtime/support/file.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/WithColor.h"

using namespace llvm;

namespace shardwright::check {

LogicalResult writeFiles(StringRef folder,
                         ArrayRef<std::pair<std::string, StringRef>> files) {
  if (std::error_code error = sys::fs::create_directories(folder)) {
    WithColor::error() << "cannot write to '" << folder
                       << "': " << error.message() << '\n';
    return failure();
  }
  for (const auto &[name, text] : files) {
    runtime::Status status =
        runtime::writeFile((folder + "/" + name).str(), text.str());
    if (!status.ok()) {
      WithColor::error() << status.message() << '\n';
      return failure();
    }
  }
  return success();
}

} // namespace shardwright::check
