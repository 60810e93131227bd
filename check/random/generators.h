// Each generator appends one random op, with whatever keeps its operands within
// the op's domain.

#ifndef SHARDWRIGHT_CHECK_RANDOM_GENERATORS_H
#define SHARDWRIGHT_CHECK_RANDOM_GENERATORS_H

#include "shardwright/check/random/program_writer.h"

namespace shardwright::check {

void writeClauseOp(ProgramWriter &writer);
void writeElementwiseOp(ProgramWriter &writer);
/// A layer of a mixture of experts.
void writeExperts(ProgramWriter &writer);
void writeLayoutOp(ProgramWriter &writer);
void writeLinearOp(ProgramWriter &writer);
void writeNeighbourOp(ProgramWriter &writer);
void writeNeuralOp(ProgramWriter &writer);
void writeWindowOp(ProgramWriter &writer);
/// A branch, a loop or a call.
void writeControlFlow(ProgramWriter &writer);

/// Between one and `most` ops of any family.
void writeOps(ProgramWriter &writer, int64_t most);

/// A float scalar that depends on every element of `x`.
Variable writeTotal(ProgramWriter &writer, Variable x, llvm::StringRef element);

/// `1, 0, 2`.
inline std::string joinNumbers(const Shape &numbers) {
  return llvm::formatv("{0}", llvm::make_range(numbers.begin(), numbers.end()));
}

} // namespace shardwright::check

#endif // SHARDWRIGHT_CHECK_RANDOM_GENERATORS_H
