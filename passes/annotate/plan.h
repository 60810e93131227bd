#ifndef SHARDWRIGHT_PASSES_ANNOTATE_PLAN_H
#define SHARDWRIGHT_PASSES_ANNOTATE_PLAN_H

// A plan file's contents. docs/plan.md says what each key means.

#include "shardwright/passes/annotate/names.h"

#include "mlir/IR/BuiltinTypes.h"

#include <optional>
#include <vector>

namespace shardwright {

struct Plan {
  struct Axis {
    Word name;
    int64_t size = 1;
  };

  struct Link {
    Word axis;
    std::optional<double> bandwidth;
    std::optional<double> latency;
  };

  struct Dimension {
    std::vector<Word> axes;
    bool open = false;
  };

  struct Annotation {
    Word pattern;
    std::vector<Dimension> dimensions;
    int64_t priority = 0;
  };

  struct Settings {
    double lr = 1e-3;
    double weightDecay = 0;
    double momentum = 0;
    double dampening = 0;
    bool nesterov = false;
    double beta1 = 0.9;
    double beta2 = 0.999;
    double eps = 1e-8;
  };

  struct Group {
    /// Absent for the one group of all parameters.
    std::optional<std::vector<Word>> patterns;
    Settings settings;
  };

  struct Optimizer {
    enum class Kind : uint8_t { Sgd, AdamW };
    Kind kind = Kind::Sgd;
    std::vector<Group> groups;
  };

  /// A null type leaves the model's own.
  struct Precision {
    mlir::FloatType parameters;
    mlir::FloatType compute;
    mlir::FloatType reduce;
  };

  struct Budget {
    /// The name of a figure of the report.
    Word figure;
    int64_t bytes = 0;
  };

  struct Ban {
    Word kind;
    /// Empty for all axes.
    std::vector<Word> axes;
  };

  std::optional<std::vector<Axis>> mesh;
  std::vector<Link> links;
  std::vector<Annotation> shard;
  std::optional<Word> fsdp;
  bool regather = true;
  std::optional<int64_t> bucketBytes;
  std::optional<int64_t> microbatches;
  bool strict = false;

  bool grad = false;
  std::optional<Optimizer> optimizer;
  std::vector<Word> frozen;
  std::optional<double> clipNorm;
  Precision precision;
  int64_t seed = 0;

  std::vector<Budget> budget;
  std::vector<Ban> forbid;
};

/// Reads a plan, and checks all that can be checked without the model.
mlir::FailureOr<Plan> parsePlan(llvm::StringRef contents,
                                llvm::StringRef fileName,
                                mlir::MLIRContext *context);

/// Likewise from a file. An empty path gives the empty plan.
mlir::FailureOr<Plan> readPlan(llvm::StringRef path,
                               mlir::MLIRContext *context);

} // namespace shardwright

#endif // SHARDWRIGHT_PASSES_ANNOTATE_PLAN_H
