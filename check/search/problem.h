#ifndef SHARDWRIGHT_CHECK_SEARCH_PROBLEM_H
#define SHARDWRIGHT_CHECK_SEARCH_PROBLEM_H

#include "llvm/Support/JSON.h"

namespace shardwright::check {

/// A program without annotations, which is small enough to try all its plans.
struct Problem {
  struct Argument {
    std::string name;
    int64_t rank;
  };
  /// The sizes of the axes "x" and, if there are two, "y".
  using Mesh = std::vector<int64_t>;

  std::string model;
  std::vector<Argument> arguments;
  /// The search is given the only one, or else just their number of devices.
  std::vector<Mesh> meshes;
  /// The keys that every plan has: the hardware, and what the step computes.
  llvm::json::Object step;
  /// Whether the devices should have too little memory for half of the plans.
  bool isShortOfMemory = false;

  /// What the search is given.
  llvm::json::Object getOpenPlan() const;
  /// Every way to put each axis on a dimension of each argument, or on none,
  /// and in every order. In training, each comes as it is, and with `fsdp` and
  /// with `shard_optimizer` over each set of axes.
  std::vector<llvm::json::Object> listPlans() const;
};

/// Products with parameters among other random ops, a mesh, and hardware that
/// is so slow that these sizes matter. The seed fixes all of it.
Problem generateProblem(uint64_t seed);

} // namespace shardwright::check

#endif // SHARDWRIGHT_CHECK_SEARCH_PROBLEM_H
