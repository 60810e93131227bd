// Windows between their text and their numbers.

#ifndef SHARDWRIGHT_RULES_WINDOWS_H
#define SHARDWRIGHT_RULES_WINDOWS_H

#include "shardwright/rules/op_rule.h"

#include <string>

namespace shardwright::spmd {

/// Whether the value of a `fill` clause is a number, and no attribute's name.
bool isNumberText(llvm::StringRef text);

/// The number as an element of `type`; null if it is none. An infinity is an
/// integer type's largest or smallest value.
mlir::TypedAttr readNumber(llvm::StringRef text, mlir::Type type);

/// The inverse, for an integer or a float.
std::string writeNumber(mlir::Attribute number);

/// The number that a name in a window stands for: an integer attribute of `op`,
/// or with `padding.1` an element of an array attribute. Null if it has none.
mlir::IntegerAttr readWindowAttr(mlir::Operation *op, llvm::StringRef name);

/// Sets that number, which `op` has, to 0.
void clearWindowAttr(mlir::Operation *op, llvm::StringRef name);

/// A dimension of the tensor named `tensor`, as in `[2 * s + x_0 - 1]`. Adds
/// the clauses that it needs to `clauses`.
std::string writeWindow(const Window &window, llvm::StringRef tensor,
                        llvm::StringRef factor,
                        llvm::SmallVectorImpl<std::string> &clauses);

} // namespace shardwright::spmd

#endif // SHARDWRIGHT_RULES_WINDOWS_H
