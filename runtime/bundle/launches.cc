#include "shardwright/runtime/bundle/launches.h"

#include <algorithm>

namespace shardwright::runtime {

MatMulProblem withShortOuterBatch(MatMulProblem problem) {
  auto matrices = {&problem.a, &problem.b, &problem.c};
  auto swapDimensions = [&] {
    std::swap(problem.batch[0], problem.batch[1]);
    for (MatrixStrides *matrix : matrices)
      std::swap(matrix->batch[0], matrix->batch[1]);
  };
  auto isOneDimension = [&](const MatrixStrides *matrix) {
    return matrix->batch[0] == matrix->batch[1] * problem.batch[1];
  };
  for (int order = 0; order < 2; ++order, swapDimensions())
    if (std::ranges::all_of(matrices, isOneDimension))
      problem.batch = {1, problem.batch[0] * problem.batch[1]};
  if (problem.batch[0] > problem.batch[1])
    swapDimensions();
  return problem;
}

namespace {

struct Counter {
  int64_t operator()(const std::vector<Step> &steps) const {
    int64_t count = 0;
    for (const Step &step : steps)
      count += std::visit(*this, step.action);
    return count;
  }

  int64_t operator()(const MatMul &product) const {
    if (target == Target::Cpu)
      return 1;
    MatMulProblem p = withShortOuterBatch(product.problem);
    // A bias that the epilogue cannot take is added by a product of its own.
    bool isRowMajor =
        (p.n == 1 || p.c.column == 1) && (p.m == 1 || p.c.row >= p.n);
    bool addsBias = p.hasBias && (!isRowMajor || product.bias.offset % 16 != 0);
    return p.batch[0] * ((p.batch[1] - 1) / kMaxCudaBatch + 1) * (1 + addsBias);
  }

  int64_t operator()(const Branch &branch) const {
    return std::max((*this)(branch.thenSteps), (*this)(branch.elseSteps));
  }

  int64_t operator()(const Loop &loop) const {
    if (loop.end <= loop.begin || loop.step < 1)
      return 0;
    return ((loop.end - loop.begin - 1) / loop.step + 1) * (*this)(loop.body);
  }

  int64_t operator()(const Pipeline &pipeline) const {
    int64_t count = 0;
    for (const Pipeline::Pass *pass : pipeline.passes())
      count += std::ssize(pass->receives) + (*this)(pass->steps) +
               std::ssize(pass->sends);
    return count * pipeline.microbatches;
  }

  int64_t operator()(const Transfer &transfer) const {
    return std::ssize(transfer.messages);
  }
  int64_t operator()(const Launch &) const { return 1; }
  int64_t operator()(const Call &) const { return 1; }
  int64_t operator()(const Collective &) const { return 1; }
  int64_t operator()(const RaggedAllToAll &) const { return 1; }
  int64_t operator()(const Copy &) const { return 1; }
  int64_t operator()(const Wait &) const { return 0; }
  int64_t operator()(const Guard &) const { return 0; }

  Target target;
};

} // namespace

int64_t countLaunches(const Manifest &manifest, Target target) {
  Counter count{target};
  int64_t most = count(manifest.schedule);
  for (const Stage &stage : manifest.stages)
    most = std::max(most, count(stage.schedule));
  return most;
}

} // namespace shardwright::runtime
