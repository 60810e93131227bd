// The plans that the search has compiled, and the best of them.

#ifndef SHARDWRIGHT_PASSES_PIPELINES_TRIALS_H
#define SHARDWRIGHT_PASSES_PIPELINES_TRIALS_H

#include "shardwright/passes/pipelines/search.h"
#include "shardwright/passes/sharding/planner/choice.h"

#include "llvm/ADT/StringMap.h"

#include <deque>

namespace shardwright {

struct Trial {
  Plan plan;
  std::string summary;
  /// The caller's number for plans that are alike.
  unsigned family = 0;
  bool isCompiled = false, keepsLimits = false;
  double seconds = 0, bytes = 0, temporaryBytes = 0;
  std::vector<report::MeshAxis> mesh;
  std::vector<report::Tensor> tensors;
  /// Held back, since most plans are not chosen.
  std::vector<mlir::Diagnostic> diagnostics;
};

class Trials {
public:
  /// What any compile costs, in ops, if its plan has at most two axes.
  static constexpr int64_t kOverheadOps = 60;

  /// `given` is the user's plan, and `ops` those of its step.
  Trials(const Plan &given, const spmd::Hardware &hardware, Compile compile,
         int64_t ops, mlir::MLIRContext *context)
      : given(given), hardware(hardware), compile(compile), ops(ops),
        context(context) {}

  /// Compiles the plan, unless it has been tried before. It becomes the best if
  /// it takes less than `gain` times as long; an earlier plan is the simpler.
  const Trial &run(Plan plan, std::string summary, unsigned family,
                   double gain = 1 - 1e-9);

  bool fits(const Trial &trial) const {
    return trial.keepsLimits && trial.bytes <= hardware.memoryBytes;
  }

  /// The work so far, in trials. One with many axes counts for several, since
  /// the time to find its reshards grows fast with them.
  int64_t getSpent() const { return spentOps / (ops + kOverheadOps); }
  /// The fastest that fits and keeps the plan's limits, or null.
  const Trial *getBest() const { return best; }
  /// Gives its warnings too.
  Compilation takeBest();

  const Trial *getLeanest() const;
  /// Whether any has failed, though it needs no more memory than `limits` give.
  bool hasRefusals(const spmd::planner::Limits &limits) const;
  /// Gives the errors of one that has failed: the leanest that compiled, or
  /// else the last.
  mlir::LogicalResult repeatRefusal(mlir::Location location);

  /// The best, and then the others that compiled, from the fastest.
  std::vector<const Trial *> sort() const;
  /// Those, without two of one summary.
  std::vector<report::Candidate> list() const;
  /// Why a candidate is not the best.
  std::string judge(const report::Candidate &candidate) const;

private:
  void repeatDiagnostics(Trial &trial);

  const Plan &given;
  const spmd::Hardware &hardware;
  Compile compile;
  int64_t ops, spentOps = 0;
  mlir::MLIRContext *context;
  std::deque<Trial> trials;
  llvm::StringMap<const Trial *> layouts;
  Trial *best = nullptr;
  std::optional<Compilation> compilation;
};

} // namespace shardwright

#endif // SHARDWRIGHT_PASSES_PIPELINES_TRIALS_H
