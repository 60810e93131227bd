// The plans that the search has compiled, and the best of them.

#ifndef SHARDWRIGHT_PASSES_PIPELINES_TRIALS_H
#define SHARDWRIGHT_PASSES_PIPELINES_TRIALS_H

#include "shardwright/passes/pipelines/search.h"
#include "shardwright/passes/sharding/planner/choice.h"

#include "llvm/ADT/StringSet.h"

#include <deque>

namespace shardwright {

struct SearchSpace;

struct Trial {
  std::string summary;
  /// The caller's number for plans that are alike.
  unsigned family = 0;
  bool isCompiled = false, keepsLimits = false;
  double seconds = 0, bytes = 0, temporaryBytes = 0;
  /// Held back, since most plans are not chosen.
  std::vector<mlir::Diagnostic> diagnostics;
};

class Trials {
public:
  /// `given` is the user's plan.
  Trials(const Plan &given, const spmd::Hardware &hardware, Compile compile,
         mlir::MLIRContext *context)
      : given(given), hardware(hardware), compile(compile), context(context) {}

  /// Null if that plan has been tried before.
  const Trial *run(Plan plan, std::string summary, unsigned family);

  /// Changes one argument's sharding in the best plan at a time, for as long as
  /// that gains and there are fewer than `budget` trials.
  void refine(const SearchSpace &space, int64_t budget);

  int64_t size() const { return std::ssize(trials); }
  /// The fastest that fits and keeps the plan's limits, or null.
  const Trial *getBest() const { return best; }
  const Plan &getPlan() const { return compilation->getPlan(); }
  /// Gives its warnings too.
  Compilation takeBest();

  const Trial *getLeanest() const;
  /// Whether any has failed, though it needs no more memory than `limits` give.
  bool hasRefusals(const spmd::planner::Limits &limits) const;
  /// Gives the errors of the last that has failed.
  mlir::LogicalResult repeatRefusal(mlir::Location location);

  /// The best, and then the others that compiled, from the fastest.
  std::vector<report::Candidate> list() const;
  /// Why a candidate is not the best.
  std::string judge(const report::Candidate &candidate) const;

private:
  void repeatDiagnostics(Trial &trial);

  const Plan &given;
  const spmd::Hardware &hardware;
  Compile compile;
  mlir::MLIRContext *context;
  std::deque<Trial> trials;
  llvm::StringSet<> layouts;
  Trial *best = nullptr;
  /// An earlier plan is the simpler, so a later one must gain more than this.
  double gain = 1 - 1e-9;
  std::optional<Compilation> compilation;
};

} // namespace shardwright

#endif // SHARDWRIGHT_PASSES_PIPELINES_TRIALS_H
