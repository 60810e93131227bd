#ifndef SHARDWRIGHT_PASSES_PLAN_FIELDS_H
#define SHARDWRIGHT_PASSES_PLAN_FIELDS_H

// Typed values from a document. A reader that fails has said, at the value,
// what it expected.

#include "shardwright/passes/common/names.h"
#include "shardwright/passes/plan/document.h"

#include <functional>
#include <limits>

namespace shardwright::document {

using Reader = std::function<mlir::LogicalResult(const Node &)>;

struct Field {
  llvm::StringRef key;
  Reader read;
};

/// "expected `expectation`, not ...".
mlir::InFlightDiagnostic emitExpected(const Node &node,
                                      const llvm::Twine &expectation);

/// The value of `key` in a map, unless it is absent or null.
const Node *find(const Node &map, llvm::StringRef key);

/// Fails unless the map has `key`.
mlir::LogicalResult require(const Node &map, llvm::StringRef key);

/// Reads a map whose keys are among `fields`, in their order, and skips nulls.
mlir::LogicalResult readFields(const Node &node, llvm::ArrayRef<Field> fields);

/// Reads a map with keys of the user's choice. `example` shows an entry.
mlir::LogicalResult
readEntries(const Node &node, llvm::StringRef example,
            llvm::function_ref<mlir::LogicalResult(Word, const Node &)> read);

/// A list's items. Any other value stands for the list of just itself.
llvm::ArrayRef<Node> getItems(const Node &node);

mlir::FailureOr<Word> readWord(const Node &node, llvm::StringRef expectation);

/// The position of the node's text among `choices`.
mlir::FailureOr<size_t> readChoice(const Node &node,
                                   llvm::ArrayRef<std::string> choices,
                                   llvm::StringRef what);

/// `true` and `false`, and YAML 1.1's other words for them, such as `yes`.
std::optional<bool> parseBoolean(llvm::StringRef text);

/// The numbers from `least` up to, but without, `limit`.
struct Interval {
  double least;
  double limit;
  llvm::StringRef description;
};
inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr Interval kNonNegative = {0, kInfinity, "a number from 0 up"};
inline constexpr Interval kPositive = {std::numeric_limits<double>::min(),
                                       kInfinity, "a positive number"};
inline constexpr Interval kFraction = {0, 1, "a number from 0 to below 1"};

// Each of these makes a reader that stores into `value`.
Reader boolean(bool &value);
Reader integer(int64_t &value, int64_t least);
Reader number(double &value, Interval interval);
/// A number of bytes, with an optional unit: "1.5 GB", "64MiB".
Reader byteSize(int64_t &value);
Reader words(std::vector<Word> &value, llvm::StringRef expectation);

inline constexpr llvm::StringLiteral kAPattern = "a name or a pattern";

/// Makes a reader of a function that takes the place to store into.
template <typename T>
Reader into(T &value, mlir::LogicalResult (*read)(const Node &, T &)) {
  return [&value, read](const Node &node) { return read(node, value); };
}

} // namespace shardwright::document

#endif // SHARDWRIGHT_PASSES_PLAN_FIELDS_H
