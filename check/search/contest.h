// The search for a plan against trying every plan. The two share the compiler
// and its estimate, and nothing else.

#ifndef SHARDWRIGHT_CHECK_SEARCH_CONTEST_H
#define SHARDWRIGHT_CHECK_SEARCH_CONTEST_H

#include "shardwright/check/engine.h"
#include "llvm/Support/LogicalResult.h"
#include "llvm/Support/raw_ostream.h"

namespace shardwright::check {

struct Contest {
  /// The programs have consecutive seeds.
  uint64_t firstSeed = 0;
  uint64_t count = 0;
  /// What runs the found plan. Estimates are always of programs for CUDA.
  Engine engine = Engine::Interpreter;
  /// If not empty, it gets each program that the search loses, with its plans.
  std::string folder;
};

/// Prints a line for each program that the search loses, and a summary. Fails
/// if a found plan is wrong, or if over 5% are more than 2% slower than the
/// best.
llvm::LogicalResult runContest(const Contest &contest, llvm::raw_ostream &os);

} // namespace shardwright::check

#endif // SHARDWRIGHT_CHECK_SEARCH_CONTEST_H
