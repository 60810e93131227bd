#include "shardwright/passes/codegen/cpu/loop_plan.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/Support/MathExtras.h"

using namespace mlir;

namespace shardwright::cpu {

/// One AVX-512 register of f32, or a pair of narrower ones.
constexpr int64_t kWidth = 16;
/// Lanes that walk down a matrix's columns take several cache lines a step.
constexpr int64_t kStridedWidth = 64;
/// Four lanes share Philox's rounds, which then fill a register.
constexpr int64_t kDrawingWidth = 64;
constexpr int64_t kChunk = 4096;
constexpr int64_t kCostPerThread = 1 << 18;
constexpr int64_t kMaxKeptBytes = 256 << 10;
constexpr int64_t kMinKeptCost = 6;

/// Roughly, the instructions for one vector.
static int64_t getCost(Operation &op) {
  if (isa<math::MathDialect>(op.getDialect()))
    return 16;
  if (op.hasTrait<OpTrait::ConstantLike>())
    return 0;
  return exec::Access::of(&op) ? 3 : 1;
}

static int64_t getBodyCost(exec::KernelOp kernel) {
  int64_t cost = 1;
  for (Operation &op : *kernel.getBody())
    cost += getCost(op);
  return cost;
}

/// Whether the kernel has the multiplications of Philox's ten rounds.
static bool drawsBits(exec::KernelOp kernel) {
  return llvm::count_if(*kernel.getBody(), llvm::IsaPred<arith::MulIOp>) >= 18;
}

/// The cost of one point if the lanes run through `dimension`.
static double getCostPerPoint(exec::KernelOp kernel,
                              const exec::KernelStages &stages,
                              unsigned dimension) {
  int64_t size = kernel.getShape()[dimension];
  int64_t cost = getBodyCost(kernel);
  for (Operation &op : *kernel.getBody()) {
    std::optional<exec::Access> access = exec::Access::of(&op);
    if (!access || !stages.variesInRow(&op))
      continue;
    bool displaced =
        access->displacement &&
        stages.getDimensions(access->displacement) >> dimension & 1;
    if (displaced || access->strides[dimension] > 1)
      cost += 4 * std::min(size, kWidth);
  }
  return static_cast<double>(cost * llvm::divideCeil(size, kWidth)) /
         static_cast<double>(size);
}

static LoopPlan::Lanes chooseLanes(exec::KernelOp kernel,
                                   const exec::KernelStages &stages) {
  size_t rowRank = kernel.getRows().size();
  size_t columnRank = kernel.getColumns().size();
  if (!kernel.getBody()->getOps<exec::SumRowsOp>().empty())
    return LoopPlan::Lanes::AlongRow;
  bool sequential = llvm::any_of(
      *kernel.getBody(), llvm::IsaPred<exec::ScanOp, exec::AccumulateOp>);
  if (columnRank == 0 || sequential)
    return rowRank ? LoopPlan::Lanes::AcrossRows : LoopPlan::Lanes::None;
  if (rowRank == 0 ||
      getCostPerPoint(kernel, stages, rowRank + columnRank - 1) <=
          getCostPerPoint(kernel, stages, rowRank - 1))
    return LoopPlan::Lanes::AlongRow;
  return LoopPlan::Lanes::AcrossRows;
}

static void chooseKept(LoopPlan &plan, exec::KernelOp kernel,
                       const exec::KernelStages &stages) {
  int64_t last = kernel.getColumns().back();
  plan.keptLength =
      kernel.getNumColumns() / last * llvm::alignTo(last, plan.width);
  int64_t bytes = 0;
  DenseMap<Operation *, int64_t> costToRepeat;
  for (Operation &op : *kernel.getBody()) {
    if (!(stages.getDimensions(&op) >> plan.vectorDimension & 1))
      continue;
    int64_t cost = getCost(op);
    for (Value operand : op.getOperands())
      cost += costToRepeat.lookup(operand.getDefiningOp());
    costToRepeat[&op] = std::min(cost, kMinKeptCost);

    bool outlivesStage = llvm::any_of(op.getUsers(), [&](Operation *user) {
      return stages.getFirstUse(user) > stages.getFirstUse(&op);
    });
    if (cost < kMinKeptCost || !outlivesStage || op.getNumResults() != 1)
      continue;
    int64_t elementBytes = exec::getElementBytes(op.getResult(0).getType());
    int64_t rowBytes = plan.keptLength * std::max<int64_t>(elementBytes, 4);
    if (bytes + rowBytes > kMaxKeptBytes)
      continue;
    bytes += rowBytes;
    plan.kept.insert(&op);
    costToRepeat[&op] = 1;
  }
}

LoopPlan::LoopPlan(exec::KernelOp kernel, const exec::KernelStages &stages)
    : lanes(chooseLanes(kernel, stages)), bandStart(kernel.getRows().size()) {
  for (auto sum : kernel.getBody()->getOps<exec::SumRowsOp>())
    bandStart = std::min(bandStart, sum.getBandStart());
  workItems =
      ShapedType::getNumElements(kernel.getRows().take_front(bandStart));
  if (lanes == Lanes::None)
    return;
  SmallVector<int64_t> shape = kernel.getShape();
  bool along = lanes == Lanes::AlongRow;
  vectorDimension = (along ? shape.size() : kernel.getRows().size()) - 1;
  int64_t size = shape[vectorDimension];
  int64_t bodyCost = getBodyCost(kernel);
  bool walksColumns = !along && kernel.getNumColumns() > 1;
  width = walksColumns && size >= 4 * kStridedWidth && bodyCost < 48
              ? kStridedWidth
              : std::clamp<int64_t>(llvm::PowerOf2Ceil(size), 2, kWidth);

  if (drawsBits(kernel) &&
      (size % kDrawingWidth == 0 || size >= 4 * kDrawingWidth))
    width = kDrawingWidth;

  if (along) {
    chooseKept(*this, kernel, stages);
  } else {
    chunk = walksColumns ? width : kChunk;
    workItems = workItems / size * llvm::divideCeil(size, chunk);
  }
  int64_t pointsPerItem =
      kernel.getNumColumns() *
      (along ? kernel.getNumRows() / workItems : std::min(chunk, size));
  grain = llvm::divideCeil(kCostPerThread, pointsPerItem * bodyCost);
}

} // namespace shardwright::cpu
