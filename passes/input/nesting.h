#ifndef SHARDWRIGHT_PASSES_INPUT_NESTING_H
#define SHARDWRIGHT_PASSES_INPUT_NESTING_H

#include "llvm/ADT/StringRef.h"

#include <optional>

namespace shardwright {

/// The offset in IR text at which brackets first nest more than `limit` deep.
/// An alias counts as what it stands for, so `#b` here is 2 deep:
///
///   #a = [1]
///   #b = [#a]
std::optional<size_t> findDeepNesting(llvm::StringRef text, int64_t limit);

} // namespace shardwright

#endif // SHARDWRIGHT_PASSES_INPUT_NESTING_H
