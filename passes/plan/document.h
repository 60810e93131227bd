#ifndef SHARDWRIGHT_PASSES_PLAN_DOCUMENT_H
#define SHARDWRIGHT_PASSES_PLAN_DOCUMENT_H

#include "mlir/IR/Location.h"

#include <string>
#include <vector>

namespace shardwright::document {

/// A value of a YAML or JSON document, with its place in the file.
struct Node {
  enum class Kind : uint8_t { Null, Scalar, List, Map };

  mlir::Location location;
  Kind kind = Kind::Null;
  /// A scalar's text.
  std::string text;
  /// A list's items, or a map's values.
  std::vector<Node> items;
  /// A map's keys, which are distinct scalars.
  std::vector<Node> keys;
  /// A scalar was written without quotes, as a number or `true` is.
  bool isPlain = false;
};

/// Parses a file's contents, in UTF-8 or, with a byte-order mark, in UTF-16.
/// Aliases are replaced by what they name. An empty document is a null.
///
/// An empty `fileName` says that a program wrote the text, so that its lines
/// would mean nothing to the user. Each value is then located by the keys that
/// lead to it, such as `mesh['rows']`, as a file's name with line 0.
mlir::FailureOr<Node> parse(llvm::StringRef contents, llvm::StringRef fileName,
                            mlir::MLIRContext *context);

} // namespace shardwright::document

#endif // SHARDWRIGHT_PASSES_PLAN_DOCUMENT_H
