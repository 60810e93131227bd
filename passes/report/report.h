#ifndef SHARDWRIGHT_PASSES_REPORT_REPORT_H
#define SHARDWRIGHT_PASSES_REPORT_REPORT_H

// What one step of a compiled program costs each device. docs/report.md gives
// the meaning of every figure.

#include "shardwright/dialects/spmd/attrs.h"
#include "shardwright/passes/common/source.h"

#include "mlir/IR/BuiltinOps.h"

#include <optional>
#include <vector>

namespace shardwright::report {

struct MeshAxis {
  std::string name;
  int64_t size;
};

struct Collective {
  mlir::Location location;
  /// The op's name: "all_reduce".
  std::string kind;
  std::vector<std::string> axes;
  /// The mesh axes that those are, or are part of.
  std::vector<std::string> wholeAxes;
  int64_t groupSize = 1;
  /// The type and the number of the elements that each device puts in.
  std::string type;
  int64_t elements = 0;
  /// How often a step runs it, and what each device sends in all those times.
  int64_t count = 1;
  int64_t bytesSent = 0;
  /// Whether it is in a branch, which a step may skip.
  bool conditional = false;
  std::string cause;
  std::string from;
  std::string to;
  /// The stage that runs it, and that at the other end of a send or a receive.
  std::optional<int64_t> stage, peer;
};

/// An argument or result, in the dimensions that its user knows.
struct Tensor {
  std::string name;
  std::string role;
  std::string type;
  std::vector<int64_t> shape;
  std::vector<int64_t> localShape;
  std::vector<std::vector<std::string>> sharding;
  int64_t localBytes = 0;
  /// Empty if all devices hold a shard.
  std::vector<int64_t> stages;

  bool isOn(int64_t stage) const {
    return stages.empty() || llvm::is_contained(stages, stage);
  }
};

struct Stage {
  /// A stretch of the schedule. Time is counted in the products' arithmetic.
  struct Work {
    /// "forward", "backward", "deferred", or "other" for work on the whole
    /// batch.
    std::string kind;
    int64_t microbatch = 0;
    double begin = 0, end = 0;
  };

  /// The plan's patterns, or the layers that a balanced split chose.
  std::vector<std::string> layers;
  int64_t bytesSent = 0;
  int64_t flops = 0;
  int64_t temporaryBytes = 0;
  int64_t liveMicrobatches = 1;
  std::vector<Work> work;
};

/// A mesh axis, or a part of one, over which no tensor is split.
struct IdleAxis {
  /// "model" or "model:(2)4", and the mesh's "model".
  std::string name, wholeAxis;
  int64_t size = 1;
};

/// Products that all devices along some axes compute alike.
struct Repetition {
  /// The module has a star for the number of its layer, if there are several.
  Source source;
  std::vector<std::string> axes;
  int64_t groupSize = 1;
  /// Their part of the arithmetic of all devices, repeats included.
  double share = 0;
};

/// Where a plan leaves devices without work of their own.
struct Waste {
  std::vector<IdleAxis> idleAxes;
  /// The largest first.
  std::vector<Repetition> repetitions;
};

/// What a device sends and computes in a step.
struct Work {
  int64_t bytesSent = 0;
  int64_t flops = 0;
};

/// How long a step would take on the plan's `hardware`.
struct Estimate {
  double stepSeconds = 0;
  std::string hardware;
  /// These add up to `stepSeconds`, and are those of the busiest stage.
  double products = 0, attention = 0, kernels = 0, launches = 0;
  double communication = 0, idle = 0;
  /// Communication that runs beside the rest, and so adds nothing.
  double hidden = 0;

  /// The parts, by their names in the report.
  std::vector<std::pair<llvm::StringRef, double>> getParts() const {
    return {{"products", products},
            {"attention", attention},
            {"kernels", kernels},
            {"launches", launches},
            {"communication", communication},
            {"idle", idle}};
  }
};

/// A plan that the search weighed.
struct Candidate {
  /// "data=8, model=2; fsdp; 4 microbatches".
  std::string summary;
  double stepSeconds = 0;
  int64_t totalBytes = 0;
  /// The figures are a compiled program's, and not just the search's forecast.
  bool compiled = false;
  /// Why it was not chosen: "3.1% slower". Empty for the one that was.
  std::string verdict;
};

/// Why the search chose its plan.
struct Search {
  /// The keys that it decided, as YAML.
  std::string plan;
  std::string hardware;
  int64_t memoryLimit = 0;
  /// The chosen plan, and then the runners-up.
  std::vector<Candidate> best;
  /// For a plot, by the forecast: plans that none beats in both time and
  /// memory, and the best of each mesh. At most a few hundred.
  std::vector<Candidate> points;
  int64_t considered = 0;
  /// A reason, such as "did not fit", and for how many plans it holds.
  std::vector<std::pair<std::string, int64_t>> ruledOut;
};

struct Seconds {
  double import = 0;
  /// Without the compile of the chosen plan.
  std::optional<double> search;
  double shard = 0;
  double lower = 0;
};

struct Report {
  std::vector<MeshAxis> mesh;
  std::vector<Tensor> tensors;
  /// In program order, stage by stage.
  std::vector<Collective> collectives;
  /// If there are stages, each figure below is the largest of theirs.
  std::vector<Stage> stages;
  std::string stageAxis;
  int64_t bytesSent = 0;
  int64_t flops = 0;
  int64_t temporaryBytes = 0;
  /// With experts, the figures above are for a balanced routing, except memory.
  std::optional<Work> worstRouting;
  /// Known if the program was seen while its tensors had their shardings.
  std::optional<Waste> waste;
  /// Known once the program is scheduled for a target.
  std::optional<int64_t> launches;
  /// Of the step as it enters the sharding passes.
  std::optional<int64_t> ops;
  std::optional<Seconds> seconds;
  std::optional<Estimate> estimate;
  std::optional<Search> search;

  int64_t getDeviceCount() const;
  /// What a device holds of the tensors with one role, and of everything. A
  /// program without stages has the stage 0.
  int64_t getBytes(llvm::StringRef role, int64_t stage) const;
  int64_t getTemporaryBytes(int64_t stage) const;
  int64_t getTotalBytes(int64_t stage) const;
  int64_t getFullestStage() const;
  int64_t getTotalBytes() const { return getTotalBytes(getFullestStage()); }

  /// When the last stage ends, and the share of that time that stages wait.
  double getDuration() const;
  double getIdleShare() const;
};

/// Reads a partitioned program of core ops. The temporaries are not known
/// before it is scheduled, and are left to the caller.
mlir::FailureOr<Report> measure(mlir::ModuleOp module);

/// "model", or "model:(1)2" for a sub-axis.
std::string formatAxis(spmd::AxisAttr axis);

/// "871.3 MB" for 871,300,000 and the unit "B".
std::string formatQuantity(double value, llvm::StringRef unit);

void printJson(const Report &report, llvm::raw_ostream &os);

/// For a terminal. Rows that differ only in their layer are shown once.
void printTable(const Report &report, llvm::raw_ostream &os);

} // namespace shardwright::report

#endif // SHARDWRIGHT_PASSES_REPORT_REPORT_H
