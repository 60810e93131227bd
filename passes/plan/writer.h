#ifndef SHARDWRIGHT_PASSES_PLAN_WRITER_H
#define SHARDWRIGHT_PASSES_PLAN_WRITER_H

// The inverse of `document::parse`. Text that might be read as a number, a
// boolean or a null is quoted, unless it `isPlain`.

#include "shardwright/passes/plan/document.h"

namespace shardwright::document {

/// An entry of a map: on one line if it fits, and else with a line for each
/// item. A map under one of `unfoldedKeys` always has those lines.
std::string printYamlEntry(const Node &key, const Node &value,
                           llvm::ArrayRef<llvm::StringRef> unfoldedKeys);

std::string printJson(const Node &node);

} // namespace shardwright::document

#endif // SHARDWRIGHT_PASSES_PLAN_WRITER_H
