#ifndef SHARDWRIGHT_CHECK_FILES_H
#define SHARDWRIGHT_CHECK_FILES_H

#include <string>

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/Support/LogicalResult.h"

namespace shardwright::check {

/// Writes each text to the file of its name in `folder`, which is made if it is
/// missing. A failure is printed.
llvm::LogicalResult
writeFiles(llvm::StringRef folder,
           llvm::ArrayRef<std::pair<std::string, llvm::StringRef>> files);

} // namespace shardwright::check

#endif // SHARDWRIGHT_CHECK_FILES_H
