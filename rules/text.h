#ifndef SHARDWRIGHT_RULES_TEXT_H
#define SHARDWRIGHT_RULES_TEXT_H

#include "llvm/ADT/StringRef.h"

#include <string>

namespace shardwright {

/// A file's contents, in UTF-8 or, with a byte-order mark, in UTF-16, as UTF-8
/// with no mark and with plain line feeds.
std::string decodeText(llvm::StringRef contents);

} // namespace shardwright

#endif // SHARDWRIGHT_RULES_TEXT_H
