#include "shardwright/mlir/tools/output.h"

#include "shardwright/runtime/support/file.h"

#include "mlir/IR/Diagnostics.h"
#include "llvm/Support/FileSystem.h"

using namespace mlir;
namespace fs = llvm::sys::fs;

namespace shardwright {

static std::error_code writeToStream(StringRef path, StringRef contents) {
  llvm::outs().flush();
  std::error_code error;
  llvm::raw_fd_ostream stream(path, error, fs::OF_Append);
  if (error)
    return error;
  stream << contents;
  stream.flush();
  error = stream.error();
  stream.clear_error();
  return error;
}

bool isStream(StringRef path) {
  // /dev/stdout may lead to a regular file, which the shell still has open.
  return path == "-" || path.starts_with("/dev/std") ||
         path.starts_with("/dev/fd/") ||
         (fs::exists(path) && !fs::is_regular_file(path));
}

LogicalResult writeOutput(StringRef path, StringRef contents, Location origin) {
  if (isStream(path)) {
    if (std::error_code error = writeToStream(path, contents))
      return emitError(origin)
             << "cannot write '" << path << "': " << error.message();
    return success();
  }
  if (runtime::Status status = runtime::writeFile(path.str(), contents);
      !status.ok())
    return emitError(origin) << status.message();
  return success();
}

} // namespace shardwright
