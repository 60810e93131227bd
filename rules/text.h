#ifndef SHARDWRIGHT_RULES_TEXT_H
#define SHARDWRIGHT_RULES_TEXT_H

#include "mlir/IR/Location.h"
#include "mlir/Support/LLVM.h"

#include <string>

namespace shardwright {

/// The most that a plan or a rule file may hold.
inline constexpr size_t kMaxTextBytes = size_t{16} << 20;

/// The bytes of a file or a pipe, or for "-" of the standard input. An error is
/// at `origin`, and calls the file `what`, such as "the plan".
mlir::FailureOr<std::string> readInput(llvm::StringRef path,
                                       llvm::StringRef what,
                                       mlir::Location origin,
                                       size_t maxBytes = kMaxTextBytes);

/// A file's contents, in UTF-8 or, with a byte-order mark, in UTF-16, as UTF-8
/// with no mark and with plain line feeds.
std::string decodeText(llvm::StringRef contents);

} // namespace shardwright

#endif // SHARDWRIGHT_RULES_TEXT_H
