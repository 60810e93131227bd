#include "shardwright/passes/codegen/cuda/thread_plan.h"

#include <bit>

using namespace mlir;

namespace shardwright::cuda {
namespace {

/// A block of 512 leaves each thread 128 registers, of which kept values may
/// take half.
constexpr int64_t kLargestBlock = 512;
constexpr int64_t kKeptRegisters = 64;

/// Kept values need the body unrolled; this bounds the ops in all its copies.
constexpr int64_t kLongestUnrolledBody = 6000;

int64_t divideUp(int64_t a, int64_t b) { return (a + b - 1) / b; }

int64_t ceilPowerOfTwo(int64_t x) {
  return static_cast<int64_t>(llvm::PowerOf2Ceil(x));
}

template <typename Op>
Op findOp(exec::KernelOp kernel) {
  auto ops = kernel.getBody()->getOps<Op>();
  return ops.empty() ? Op() : *ops.begin();
}

/// The most registers that a point holds from one stage to the next.
int64_t countKeptRegisters(exec::KernelOp kernel,
                           const exec::KernelStages &stages) {
  SmallVector<int64_t> held(stages.size() + 1);
  for (Operation &op : *kernel.getBody()) {
    if (!isUsedByLaterStage(&op, stages))
      continue;
    unsigned last = 0;
    for (Operation *user : op.getUsers())
      if (stages.getFirstUse(user) < stages.size())
        last = std::max(last, stages.getFirstUse(user));
    for (unsigned stage = stages.getFirstUse(&op); stage < last; ++stage)
      held[stage] += op.getResult(0).getType().isInteger(64) ? 2 : 1;
  }
  return *llvm::max_element(held);
}

void countWork(ThreadPlan &plan) {
  plan.tasks = plan.steps = plan.bandRows = 1;
  for (auto [dimension, extent] : llvm::enumerate(plan.extents))
    (dimension >= plan.rowRank              ? plan.steps
     : plan.bandDimensions >> dimension & 1 ? plan.bandRows
                                            : plan.tasks) *= extent;
}

void setPackets(ThreadPlan &plan, const Packets &packets) {
  plan.packets = packets;
  plan.extents = packets.shape;
  if (packets.dimension >= 0)
    plan.extents[packets.dimension] = packets.count();
  countWork(plan);
}

/// Keeps a block within one run of adjacent tasks.
void setTasksPerBlock(ThreadPlan &plan, int64_t tasksPerBlock) {
  plan.tasksPerBlock = tasksPerBlock;
  int64_t &extent = plan.extents[plan.packets.dimension];
  extent = divideUp(extent, tasksPerBlock) * tasksPerBlock;
  countWork(plan);
}

/// Fills a block with groups that are no larger than a warp.
void fillBlock(ThreadPlan &plan) {
  int64_t threads = std::min(
      kBlockSize, divideUp(plan.tasks * plan.groupSize, kWarpSize) * kWarpSize);
  plan.tasksPerBlock = std::max<int64_t>(threads / plan.groupSize, 1);
}

void planRows(ThreadPlan &plan, exec::KernelOp kernel,
              const exec::KernelStages &stages) {
  plan.kind = ThreadPlan::Kind::Row;
  int64_t lanes = plan.packets.lanes;
  auto bodySize =
      static_cast<int64_t>(kernel.getBody()->getOperations().size());
  int64_t registers = countKeptRegisters(kernel, stages);
  // Enough points to hide the latency of their loads, and few of a long body.
  int64_t points =
      bodySize > 100 || registers > 3 || plan.bandDimensions ? 8 : 16;
  int64_t turns = std::max<int64_t>(points / lanes, 1);
  int64_t warps = divideUp(plan.steps, turns * kWarpSize);
  plan.groupSize = plan.steps < kWarpSize
                       ? ceilPowerOfTwo(plan.steps)
                       : std::min(warps * kWarpSize, kLargestBlock);
  if (plan.groupSize <= kWarpSize)
    fillBlock(plan);
  else if (plan.tasks == 1 && plan.steps <= 4 * turns * kBlockSize)
    plan.groupSize = kBlockSize; // The usual size lets it share a launch.
  points = plan.getTurns() * lanes;
  plan.keepsValues = registers > 0 && points * registers <= kKeptRegisters &&
                     points * bodySize <= kLongestUnrolledBody;
}

void planColumns(ThreadPlan &plan) {
  // A member should have a few steps, and adjacent threads a cache line.
  constexpr int64_t kStepsPerMember = 4;
  constexpr int64_t kAdjacentThreads = 8;
  int64_t members = ceilPowerOfTwo(divideUp(plan.steps, kStepsPerMember));
  if (members < kBlockSize / kWarpSize)
    return fillBlock(plan);
  int64_t adjacent =
      std::min(std::max(kBlockSize / members,
                        plan.packets.lanes > 1 ? kAdjacentThreads : kWarpSize),
               ceilPowerOfTwo(plan.packets.count()));
  plan.kind = ThreadPlan::Kind::Column;
  plan.groupSize =
      std::clamp(members, kWarpSize / adjacent, kBlockSize / adjacent);
  setTasksPerBlock(plan, adjacent);
}

void planScatter(ThreadPlan &plan, exec::AccumulateOp scatter,
                 const exec::KernelStages &stages) {
  constexpr int64_t kMostBuckets = 512;
  auto isShared = [&](Value value) {
    return !value ||
           !(stages.getDimensions(value) & plan.packets.dimensionBit());
  };
  // A check must see the columns that no bucket takes, too.
  if (!plan.packsRows() || plan.steps < 2 * kWarpSize ||
      !isShared(scatter.getDisplacement()) || !isShared(scatter.getMask()) ||
      findOp<exec::CheckOp>(scatter.getParentOp()))
    return fillBlock(plan);
  plan.kind = ThreadPlan::Kind::Buckets;
  plan.buckets = std::min(plan.steps / 16, kMostBuckets);
  setTasksPerBlock(plan, kWarpSize);
}

/// Makes a map's plan a Tile, if it writes along its last dimension and reads
/// along another.
bool planTiles(ThreadPlan &plan, exec::KernelOp kernel,
               const exec::KernelStages &stages) {
  constexpr int64_t kMostSharedBytes = 32 << 10;
  SmallVector<int64_t> shape = kernel.getShape();
  if (shape.size() < 2 || shape.back() < kWarpSize ||
      llvm::none_of(kernel.getOps<exec::StoreOp>(), [](exec::StoreOp store) {
        return store.getStrides().back() == 1;
      }))
    return false;
  ThreadPlan tiled = plan;
  Packets packets = Packets::choose(kernel, stages, 1ULL << (shape.size() - 1));
  setPackets(tiled, packets.anchor ? packets.withOneLane() : packets);
  // Adjacent threads should write a few sectors.
  int64_t across = tiled.packets.lanes < 4 ? 16 : 8;
  tiled.tasksPerBlock = kWarpSize * across;

  int64_t bytes = 0;
  for (auto load : kernel.getOps<exec::LoadOp>()) {
    ArrayRef<int64_t> strides = load.getStrides();
    auto adjacent = static_cast<int>(llvm::find(strides, 1) - strides.begin());
    if (strides.back() <= 1 || adjacent == std::ssize(strides) ||
        shape[adjacent] < kWarpSize || load.getDisplacement() ||
        load.getMask() || (bytes > 0 && adjacent != tiled.turnedDimension) ||
        bytes + tiled.getTileBytes(load) > kMostSharedBytes)
      continue;
    bytes += tiled.getTileBytes(load);
    tiled.turnedDimension = adjacent;
    tiled.turnedLoads.push_back(load);
  }
  if (bytes == 0)
    return false;
  tiled.kind = ThreadPlan::Kind::Tile;
  int64_t &turned = tiled.extents[tiled.turnedDimension];
  turned = divideUp(turned, kWarpSize) * kWarpSize;
  tiled.extents.back() = divideUp(tiled.extents.back(), across) * across;
  countWork(tiled);
  plan = tiled;
  return true;
}

} // namespace

bool isUsedByLaterStage(Operation *op, const exec::KernelStages &stages) {
  return stages.variesInRow(op) &&
         llvm::any_of(op->getUsers(), [&](Operation *user) {
           unsigned stage = stages.getFirstUse(user);
           return stage > stages.getFirstUse(op) && stage < stages.size();
         });
}

int64_t ThreadPlan::getTurns() const { return divideUp(steps, groupSize); }

ThreadPlan ThreadPlan::choose(exec::KernelOp kernel,
                              const exec::KernelStages &stages) {
  ThreadPlan plan;
  plan.rowRank = kernel.getRows().size();
  uint64_t rows = llvm::maskTrailingOnes<uint64_t>(plan.rowRank);
  auto scatter = findOp<exec::AccumulateOp>(kernel);
  if (auto sum = findOp<exec::SumRowsOp>(kernel)) {
    plan.bandDimensions = rows >> sum.getBandStart() << sum.getBandStart();
    // A thread must have the same columns in every row.
    Packets packets = Packets::choose(kernel, stages, ~rows);
    setPackets(plan, packets.anchor ? packets.withOneLane() : packets);
    planRows(plan, kernel, stages);
    plan.blocks = divideUp(plan.tasks, plan.tasksPerBlock);
    return plan;
  }
  Packets packets = Packets::choose(kernel, stages, scatter ? rows : ~0ULL);
  setPackets(plan, packets);
  // A shift of rows would have to be the same in every column.
  if (plan.packsRows() && packets.anchor && !kernel.getColumns().empty())
    setPackets(plan, packets.withOneLane());

  if (scatter) {
    planScatter(plan, scatter, stages);
  } else if (findOp<exec::ScanOp>(kernel)) {
    // Columns go one by one, in their own order.
    setPackets(plan, plan.packsRows() ? packets.withOneLane()
                                      : Packets{packets.shape});
    if (!plan.packsRows()) {
      plan.kind = Kind::Row;
      plan.groupSize = std::min(ceilPowerOfTwo(plan.steps), kWarpSize);
    }
    fillBlock(plan);
  } else if (kernel.getColumns().empty()) {
    if (stages.size() > 1 || !planTiles(plan, kernel, stages))
      fillBlock(plan);
  } else if (plan.packsRows()) {
    planColumns(plan);
  } else {
    planRows(plan, kernel, stages);
  }
  plan.blocks = divideUp(plan.tasks, plan.tasksPerBlock) * plan.buckets;
  return plan;
}

} // namespace shardwright::cuda
