// Writes a random function as text, and keeps track of its values. The op
// generators state only what is particular to their op.

#ifndef SHARDWRIGHT_CHECK_RANDOM_PROGRAM_WRITER_H
#define SHARDWRIGHT_CHECK_RANDOM_PROGRAM_WRITER_H

#include <optional>

#include "shardwright/check/random/random_mesh.h"
#include "llvm/Support/FormatVariadic.h"

namespace shardwright::check {

using Shape = llvm::SmallVector<int64_t, 4>;

/// The element types that an op accepts.
enum class Kinds : uint8_t { Floats, Numbers, Bits, All };

struct TensorType {
  Shape shape;
  llvm::StringRef element;

  bool operator==(const TensorType &) const = default;
  int64_t rank() const { return static_cast<int64_t>(shape.size()); }
  int64_t size() const;
  bool is(Kinds kinds) const;
  TensorType withElement(llvm::StringRef other) const { return {shape, other}; }
  TensorType withSize(int64_t dim, int64_t size) const;
  TensorType without(int64_t dim) const;
  std::string str() const;
};

/// An SSA value.
struct Variable {
  std::string name;
  TensorType type;
};
using Variables = llvm::SmallVector<Variable, 3>;

/// The names, or the types, with commas between them.
std::string joinNames(llvm::ArrayRef<Variable> variables);
std::string joinTypes(llvm::ArrayRef<Variable> variables);

/// What the functions of a program share.
struct RandomModule {
  Dice &dice;
  RandomMesh mesh;
  /// The type of most values.
  llvm::StringRef floatType;
  bool trains;
  /// Whether some values get constraints and reshards.
  bool constrains = true;
  /// The text of the functions other than `@main`.
  std::vector<std::string> callees;
};

class ProgramWriter {
public:
  /// Results of more elements than this are not used further.
  static constexpr int64_t kMaxElements = 600;

  explicit ProgramWriter(RandomModule &module, int depth = 0)
      : module(module), dice(module.dice), depth(depth) {}

  int64_t pickSize();
  Shape pickShape(int64_t minRank, int64_t maxRank);
  llvm::StringRef pickElement(Kinds kinds);

  /// A value in scope, most likely a recent one, or else a new argument.
  Variable pick(Kinds kinds, int64_t minRank = 0);
  /// A value of exactly this type: one in scope, or a new argument.
  Variable obtain(const TensorType &type);
  /// Likewise, with a shape that broadcasts to the type's.
  Variable obtainBroadcastable(TensorType type);
  /// Integers from 0 up to `bound`.
  Variable obtainIndices(const Shape &shape, int64_t bound);
  Variable addArgument(const TensorType &type);
  Variable constant(const TensorType &type, double value);

  /// Appends `results = text`, and perhaps constraints on the results.
  Variables define(const llvm::Twine &text, llvm::ArrayRef<TensorType> types);
  /// Appends an op that ends in its functional type. In `syntax`, each `%`
  /// stands for the next operand.
  Variables emitAll(const llvm::Twine &syntax,
                    llvm::ArrayRef<Variable> operands,
                    llvm::ArrayRef<TensorType> types);
  Variable emit(const llvm::Twine &syntax, llvm::ArrayRef<Variable> operands,
                const TensorType &type) {
    return emitAll(syntax, operands, type).front();
  }
  /// Appends an op whose result is no tensor, and returns that result's name.
  std::string defineScalar(const llvm::Twine &text);
  std::string freshName();

  /// Returns the text, braces included, of a region that has `parameters` and
  /// yields what `fill` returns. Its values go out of scope afterwards.
  std::string region(llvm::ArrayRef<Variable> parameters,
                     llvm::function_ref<Variables()> fill);
  /// The values in scope that nothing uses yet, the latest first.
  Variables unused() const;

  RandomModule &module;
  Dice &dice;
  /// The number of enclosing regions and calls.
  int depth;
  Variables arguments;
  std::string body;

private:
  std::optional<Variable>
  find(llvm::function_ref<bool(const TensorType &)> fits);

  std::vector<Variable> scope;
  int64_t nameCount = 0;
};

} // namespace shardwright::check

#endif // SHARDWRIGHT_CHECK_RANDOM_PROGRAM_WRITER_H
