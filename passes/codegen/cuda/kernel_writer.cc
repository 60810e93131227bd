#include "shardwright/passes/codegen/cuda/kernel_writer.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "shardwright/passes/codegen/cuda/scalar_code.h"
#include "shardwright/passes/codegen/cuda/tile_writer.h"

#include <fmt/ranges.h>

using namespace mlir;

namespace shardwright::cuda {
namespace {

using Kind = ThreadPlan::Kind;

/// Writes the threads, loops and reductions around a kernel's points.
class KernelWriter {
public:
  KernelWriter(exec::KernelOp kernel, runtime::Bundle &bundle)
      : kernel(kernel), stages(kernel),
        plan(ThreadPlan::choose(kernel, stages)),
        points(kernel, stages, plan, bundle, out),
        parameters(getParameters(kernel, stages, points)),
        rowDimensions(llvm::maskTrailingOnes<uint64_t>(plan.rowRank)) {}

  FailureOr<runtime::Kernel> writeGlobal(std::string &source) {
    // The prefix keeps a name such as "exp" from CUDA's own.
    runtime::Kernel launch{"sw_" + kernel.getSymName().str()};
    launch.grid[0] = plan.blocks;
    launch.block[0] = plan.getBlockSize();
    std::string head =
        fmt::format("extern \"C\" __global__ void __launch_bounds__({}, 1) {}(",
                    launch.block[0], launch.symbol);
    if (failed(write(head, source)))
      return failure();
    return launch;
  }

  FailureOr<KernelPart> writePart(const std::string &symbol,
                                  std::string &source) {
    blockNumber = "block";
    std::string head =
        fmt::format("__device__ __forceinline__ void {}(u32 block{}", symbol,
                    parameters.empty() ? "" : ",");
    if (failed(write(head, source)))
      return failure();
    return KernelPart{symbol, parameters, plan};
  }

private:
  /// `head` is the function's text up to the kernel's parameters.
  LogicalResult write(const std::string &head, std::string &source) {
    if (plan.blocks > INT32_MAX)
      return kernel.emitError() << "this operation is too large for CUDA: it "
                                << "needs " << plan.blocks << " blocks";
    auto declarations = llvm::map_to_vector(
        parameters, [](const Parameter &each) { return each.declare(); });
    out.line("");
    out.line("// {}", describe());
    out.open("{}\n    {})", head, fmt::join(declarations, ",\n    "));
    for (auto limit : kernel.getOps<exec::LimitOp>())
      writeLimit(limit);
    writeTask();
    if (kernel.getColumns().empty() && stages.size() <= 1)
      points.write(select([](Operation *) { return true; }), rowPoint);
    else if (plan.bandDimensions)
      writeBand();
    else
      writeRow();
    out.close();
    source += out.str();
    return success();
  }

  std::string describe() {
    std::string text = fmt::format("[{}]", fmt::join(kernel.getRows(), ", "));
    if (!kernel.getColumns().empty())
      text +=
          fmt::format(" rows of [{}]", fmt::join(kernel.getColumns(), ", "));
    if (plan.groupSize > 1)
      text += fmt::format(", {} threads to a row", plan.groupSize);
    if (plan.packets.lanes > 1)
      text += fmt::format(", in packets of {}", plan.packets.lanes);
    if (plan.kind == Kind::Tile)
      text += ", turned in shared memory";
    if (plan.kind == Kind::Buckets)
      text += fmt::format(", scattered by {} buckets", plan.buckets);
    return text + (plan.keepsValues ? ", kept in registers." : ".");
  }

  /// The ops that some root needs and that satisfy `wanted`, in order.
  SmallVector<Operation *> select(function_ref<bool(Operation *)> wanted) {
    SmallVector<Operation *> ops;
    for (Operation &op : *kernel.getBody())
      if (stages.getFirstUse(&op) < stages.size() && wanted(&op))
        ops.push_back(&op);
    return ops;
  }

  bool runsAtColumns(Operation *op) const {
    return isa<exec::ReduceOp>(op) || stages.variesInRow(op);
  }

  /// `ends` and all that they need at each column, in order.
  SmallVector<Operation *> selectNeeded(ArrayRef<Operation *> ends) {
    DenseSet<Operation *> needed(ends.begin(), ends.end());
    for (Operation &op : llvm::reverse(*kernel.getBody()))
      if (needed.contains(&op))
        for (Value operand : op.getOperands())
          if (Operation *source = operand.getDefiningOp();
              source && stages.variesInRow(source))
            needed.insert(source);
    return select([&](Operation *op) {
      return needed.contains(op) && runsAtColumns(op);
    });
  }

  static const char *counterType(int64_t limit) {
    constexpr int64_t kOvershoot = 1 << 16;
    return limit > INT32_MAX - kOvershoot ? "i64" : "i32";
  }

  /// Declares the coordinates that `counter` spells in `dimensions`.
  void writeCoordinates(const std::string &counter, uint64_t dimensions) {
    const Packets &packets = plan.packets;
    SmallVector<int> fastestFirst;
    if (dimensions & packets.dimensionBit())
      fastestFirst.push_back(packets.dimension);
    for (int d = static_cast<int>(plan.extents.size()) - 1; d >= 0; --d)
      if ((dimensions >> d & 1) && d != packets.dimension &&
          plan.extents[d] > 1)
        fastestFirst.push_back(d);

    int64_t divisor = 1;
    std::string packetStart;
    for (int d : fastestFirst) {
      std::string value =
          divisor > 1 ? fmt::format("{} / {}", counter, divisor) : counter;
      if (d != fastestFirst.back())
        value += fmt::format(" % {}", plan.extents[d]);
      divisor *= plan.extents[d];
      if (d == packets.dimension && packets.lanes > 1)
        packetStart = value;
      else
        out.line("const {} i{} = {};", counterType(plan.extents[d]), d, value);
    }
    if (!packetStart.empty())
      writePacketBounds(packetStart);
  }

  void writePacketBounds(const std::string &packet) {
    const Packets &packets = plan.packets;
    int d = packets.dimension;
    std::string type = counterType(plan.extents[d] * packets.lanes);
    std::string start = fmt::format("{}({}) * {}", type, packet, packets.lanes);
    if (packets.anchor) {
      SmallVector<int64_t> strides(packets.anchor->strides);
      strides[d] = 0;
      start += fmt::format(" - (({}) & {})",
                           points.spellLinear(strides, packets.anchor->offset),
                           packets.lanes - 1);
    }
    out.line("const {} i{} = {};", type, d, start);
    if (packets.anchor)
      out.line("const int begin = maximum<{}>(-i{}, 0);", type, d);
    if (packets.arePartial())
      out.line("const int end = minimum<{}>({} - i{}, {});", type,
               packets.size(), d, packets.lanes);
    // Only the rows that are shifted far need their last packet.
    if (packets.anchor)
      out.line("if (end <= 0) {};", plan.packsRows() ? "return" : "continue");
  }

  /// A block leaves if all its rows lie past the limit.
  void writeLimit(exec::LimitOp limit) {
    if (plan.kind == Kind::Tile)
      return;
    std::string first =
        fmt::format("i64({}) * {}", blockNumber, plan.tasksPerBlock);
    if (const Packets &packets = plan.packets; plan.packsRows()) {
      // Only before the packets' dimension do tasks go in the rows' order.
      auto countInner = [&](ArrayRef<int64_t> sizes) {
        return ShapedType::getNumElements(
            sizes.take_front(plan.rowRank).drop_front(packets.dimension));
      };
      int64_t tasks = countInner(plan.extents),
              rows = countInner(packets.shape);
      std::string within = fmt::format(
          " + minimum<i64>({} % {} * {} - {}, {})", first, tasks, packets.lanes,
          packets.anchor ? packets.lanes - 1 : 0, rows);
      first = fmt::format("{} / {} * {}{}", first, tasks, rows,
                          rows == packets.size() ? within : "");
    }
    exec::LoadOp count = limit.getLoad();
    out.line("{}", kSkipsRowsComment);
    out.line("if ({} >= i64(i32({}[{}])) * {}) return;", first,
             points.getName(count.getArray()), count.getOffset(),
             limit.getTimes());
  }

  /// Finds the thread's task and its place in the group.
  void writeTask() {
    rowPoint.dimensions = rowDimensions;
    if (plan.kind == Kind::Tile)
      return writeTile(plan, blockNumber, points, out);
    std::string type = counterType(plan.tasks);
    std::string block = fmt::format("{}({})", type, blockNumber);
    std::string inBlock = "threadIdx.x";
    if (plan.kind == Kind::Row) {
      out.line("const int member = threadIdx.x % {};", plan.groupSize);
      inBlock += fmt::format(" / {}", plan.groupSize);
    } else if (plan.kind == Kind::Column) {
      out.line("const int member = threadIdx.x / {};", plan.tasksPerBlock);
      inBlock += fmt::format(" % {}", plan.tasksPerBlock);
    } else if (plan.kind == Kind::Buckets) {
      out.line("const u32 bucket = {} % {};", blockNumber, plan.buckets);
      block += fmt::format(" / {}", plan.buckets);
    }
    if (plan.tasksPerBlock > 1)
      block += fmt::format(" * {} + {}", plan.tasksPerBlock, inBlock);
    out.line("const {} task = {};", type, block);
    // Only whole groups leave, and only groups that meet at no barrier.
    if (plan.tasks % plan.tasksPerBlock != 0)
      out.line("if (task >= {}) return;", plan.tasks);
    writeCoordinates("task", rowDimensions & ~plan.bandDimensions);

    const Packets &packets = plan.packets;
    if (plan.groupSize > 1)
      rowPoint.leader = "member == 0";
    if (plan.packsRows() && plan.extents[packets.dimension] > packets.count()) {
      out.line("const bool live = i{} < {};", packets.dimension,
               packets.size());
      rowPoint.live = "live";
      rowPoint.liveDimensions = packets.dimensionBit();
    }
    columnPoint = {rowPoint.live, rowPoint.liveDimensions, "", ~0ULL};
  }

  void writeBand() {
    auto sums = llvm::to_vector(kernel.getOps<exec::SumRowsOp>());
    for (exec::SumRowsOp sum : sums)
      points.declareSums(sum);
    // Without a reduction between them, several rows' loads can be in flight.
    bool reduces = !kernel.getOps<exec::ReduceOp>().empty();
    out.line("#pragma unroll {}", reduces || plan.getTurns() > 2 ? 1 : 2);
    out.open("for (int row = 0; row < {}; ++row)", plan.bandRows);
    writeCoordinates("row", plan.bandDimensions);
    writeRow();
    out.close();
    out.line("#pragma unroll");
    Point point = openColumnLoop(/*scans=*/false);
    for (exec::SumRowsOp sum : sums)
      points.storeSums(sum, point);
    out.close();
  }

  void writeRow() {
    for (unsigned stage = 0; stage < stages.size(); ++stage)
      writeStage(stage);
  }

  void writeStage(unsigned stage) {
    if (stages.size() > 1)
      out.line("// Pass {} of {} over the row.", stage + 1, stages.size());
    auto startsHere = [&](Operation *op) {
      return stages.getFirstUse(op) == stage;
    };
    SmallVector<Operation *> rowOps = select(
        [&](Operation *op) { return startsHere(op) && !runsAtColumns(op); });
    for (Operation *op : rowOps)
      if (points.variesInLanes(op) && op->getNumResults() > 0 &&
          llvm::any_of(op->getUsers(), [&](Operation *user) {
            return !llvm::is_contained(rowOps, user);
          }))
        points.keep(op, /*eachTurn=*/false);
    points.write(rowOps, rowPoint);

    SmallVector<Operation *> columnOps =
        plan.keepsValues ? select([&](Operation *op) {
          return startsHere(op) && runsAtColumns(op);
        })
                         : selectNeeded(stages.getRoots(stage));
    if (columnOps.empty())
      return;
    for (Operation *op : columnOps)
      declareState(op);
    if (plan.kind == Kind::Buckets)
      writeBucketLoop(columnOps);
    else
      writeColumnLoop(columnOps);
    for (Operation *op : columnOps)
      if (auto reduce = dyn_cast<exec::ReduceOp>(op))
        finishReduction(reduce);
  }

  /// Declares what `op` carries through the loop over the columns, or past it.
  void declareState(Operation *op) {
    if (auto reduce = dyn_cast<exec::ReduceOp>(op)) {
      Accumulator total(reduce.getCombiner(), reduce.getType());
      std::vector<std::string> start(
          points.variesInLanes(op) ? plan.packets.lanes : 1, total.identity);
      out.line("{} {}[] = {{{}}};", total.type, points.getName(reduce),
               fmt::join(start, ", "));
    } else if (auto scan = dyn_cast<exec::ScanOp>(op)) {
      Accumulator total(scan.getCombiner(), scan.getType());
      out.line("{} {}_carry = {};", total.type, points.getName(scan),
               total.identity);
    } else if (plan.keepsValues && isUsedByLaterStage(op, stages)) {
      points.keep(op, /*eachTurn=*/true);
    }
  }

  void finishReduction(exec::ReduceOp reduce) {
    if (plan.groupSize == 1)
      return;
    Accumulator total(reduce.getCombiner(), reduce.getType());
    out.line("reduce_group<{}, {}, {}, {}>({});", plan.groupSize,
             plan.kind == Kind::Column ? plan.tasksPerBlock : 1, total.type,
             total.function, points.getName(reduce));
  }

  void writeColumnLoop(ArrayRef<Operation *> ops) {
    // Unrolling puts kept values in registers, and several loads in flight.
    constexpr int64_t kUnrolledOps = 400;
    int64_t copies = kUnrolledOps / plan.packets.lanes / std::ssize(ops);
    out.line("#pragma unroll{}",
             plan.keepsValues || plan.bandDimensions
                 ? ""
                 : fmt::format(" {}", std::clamp<int64_t>(copies, 1, 4)));
    points.write(
        ops, openColumnLoop(llvm::any_of(ops, llvm::IsaPred<exec::ScanOp>)));
    out.close();
  }

  Point openColumnLoop(bool scans) {
    std::string type = counterType(plan.steps);
    out.open("for ({} turn = 0; turn < {}; ++turn)", type, plan.getTurns());
    out.line("const {} step = {};", type,
             plan.groupSize > 1
                 ? fmt::format("turn * {} + member", plan.groupSize)
                 : "turn");
    Point point = columnPoint;
    if (plan.steps % plan.groupSize != 0) {
      // All members must reach the shuffles of a scan.
      if (scans)
        point = {fmt::format("step < {}", plan.steps), ~0ULL, "", ~0ULL};
      else
        out.line("if (step >= {}) continue;", plan.steps);
    }
    writeCoordinates("step", ~rowDimensions);
    return point;
  }

  /// The warp looks at 32 columns at once, and then adds those of its bucket.
  void writeBucketLoop(ArrayRef<Operation *> ops) {
    auto scatter = cast<exec::AccumulateOp>(ops.back());
    SmallVector<Operation *> address;
    for (Value operand :
         {Value(scatter.getDisplacement()), Value(scatter.getMask())})
      if (operand && operand.getDefiningOp())
        address.push_back(operand.getDefiningOp());
    SmallVector<int64_t> strides(scatter.getStrides());
    std::fill_n(strides.begin(), plan.rowRank, 0);
    std::string destination = points.spellLinear(strides, 0);
    if (Value displacement = scatter.getDisplacement())
      destination += " + " + points.spell(displacement);
    Value mask = scatter.getMask();

    std::string type = counterType(plan.steps);
    out.open("for ({} first = 0; first < {}; first += 32)", type, plan.steps);
    out.line("bool mine = false;");
    out.open("if (const {} step = first + threadIdx.x; step < {})", type,
             plan.steps);
    writeCoordinates("step", ~rowDimensions);
    points.write(selectNeeded(address), columnPoint);
    out.line("mine = {}bucket_of({}, {}) == bucket;",
             mask ? points.spell(mask) + " && " : "", destination,
             plan.buckets);
    out.close();
    out.open(
        "for (u32 left = __ballot_sync(~0U, mine); left; left &= left - 1)");
    out.line("const {} step = first + __ffs(left) - 1;", type);
    writeCoordinates("step", ~rowDimensions);
    points.write(ops, columnPoint);
    out.close();
    out.close();
  }

  exec::KernelOp kernel;
  exec::KernelStages stages;
  ThreadPlan plan;
  CodeWriter out;
  PointWriter points;
  SmallVector<Parameter> parameters;
  const char *blockNumber = "blockIdx.x";
  uint64_t rowDimensions;
  Point rowPoint;
  Point columnPoint;
};

/// Long sums are all that f64 is for.
bool mayUseF64(Operation &op) {
  if (auto reduce = dyn_cast<exec::ReduceOp>(op))
    return reduce.getCombiner() == exec::Combiner::Sum;
  if (auto scan = dyn_cast<exec::ScanOp>(op))
    return scan.getCombiner() == exec::Combiner::Sum;
  return isa<arith::ConstantOp, arith::ExtFOp, arith::TruncFOp>(op);
}

LogicalResult checkSupported(Operation &op) {
  Type f64 = Float64Type::get(op.getContext());
  if ((llvm::is_contained(op.getOperandTypes(), f64) ||
       llvm::is_contained(op.getResultTypes(), f64)) &&
      !mayUseF64(op))
    return op.emitError("the CUDA back end uses f64 only for sums");
  for (Type type : op.getResultTypes())
    if (spellType(type).empty())
      return op.emitError() << "the CUDA back end has no type " << type;
  SmallVector<std::string> operands(op.getNumOperands());
  if (isa<exec::ExecDialect>(op.getDialect()) || isa<arith::ConstantOp>(op) ||
      spellOp(&op, operands))
    return success();
  return op.emitError() << "the CUDA back end cannot emit " << op.getName();
}

LogicalResult checkAllSupported(exec::KernelOp kernel) {
  if (!llvm::all_equal(llvm::map_range(
          kernel.getOps<exec::SumRowsOp>(),
          [](exec::SumRowsOp sum) { return sum.getBandStart(); })))
    return kernel.emitError("the CUDA back end needs one size of band in a "
                            "kernel");
  return success(llvm::all_of(*kernel.getBody(), [](Operation &op) {
    return succeeded(checkSupported(op));
  }));
}

} // namespace

FailureOr<runtime::Kernel> writeKernel(exec::KernelOp kernel,
                                       runtime::Bundle &bundle,
                                       std::string &source) {
  if (failed(checkAllSupported(kernel)))
    return failure();
  return KernelWriter(kernel, bundle).writeGlobal(source);
}

FailureOr<KernelPart> writeKernelPart(exec::KernelOp kernel,
                                      const std::string &symbol,
                                      runtime::Bundle &bundle,
                                      std::string &source) {
  if (failed(checkAllSupported(kernel)))
    return failure();
  return KernelWriter(kernel, bundle).writePart(symbol, source);
}

} // namespace shardwright::cuda
