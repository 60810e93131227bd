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
  /// `given` is the user's plan.
  Trials(const Plan &given, const spmd::Hardware &hardware, Compile compile,
         mlir::MLIRContext *context)
      : given(given), hardware(hardware), compile(compile), context(context) {}

  /// Compiles the plan, unless it has been tried before. It becomes the best if
  /// it takes less than `gain` times as long; an earlier plan is the simpler.
  const Trial &run(Plan plan, std::string summary, unsigned family,
                   double gain = 1 - 1e-9);

  bool fits(const Trial &trial) const {
    return trial.keepsLimits && trial.bytes <= hardware.memoryBytes;
  }

  int64_t size() const { return std::ssize(trials); }
  /// The fastest that fits and keeps the plan's limits, or null.
  const Trial *getBest() const { return best; }
  /// Gives its warnings too.
  Compilation takeBest();

  const Trial *getLeanest() const;
  /// Whether any has failed, though it needs no more memory than `limits` give.
  bool hasRefusals(const spmd::planner::Limits &limits) const;
  /// Gives the errors of the last that has failed.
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
  mlir::MLIRContext *context;
  std::deque<Trial> trials;
  llvm::StringMap<const Trial *> layouts;
  Trial *best = nullptr;
  std::optional<Compilation> compilation;
};

} // namespace shardwright

#endif // SHARDWRIGHT_PASSES_PIPELINES_TRIALS_H
