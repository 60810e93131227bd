#include "shardwright/passes/codegen/cuda/point_writer.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "shardwright/passes/codegen/cuda/scalar_code.h"
#include "shardwright/passes/codegen/schedule/marks.h"

using namespace mlir;

namespace shardwright::cuda {

static constexpr size_t kLongestInlinedExpression = 40;

static bool hasEffect(Operation *op) {
  return isa<exec::StoreOp, exec::AccumulateOp, exec::CheckOp, exec::ReduceOp,
             exec::SumRowsOp>(op);
}

static exec::Access getAccess(Operation *op) {
  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): callers know the op.
  return *exec::Access::of(op);
}

static void addCondition(std::string &all, const std::string &another) {
  if (!another.empty())
    all += (all.empty() ? "" : " && ") + another;
}

PointWriter::PointWriter(exec::KernelOp kernel,
                         const exec::KernelStages &stages,
                         const ThreadPlan &plan, runtime::Bundle &bundle,
                         CodeWriter &out)
    : stages(stages), plan(plan), bundle(bundle), out(out) {
  unsigned inputs = 0;
  unsigned outputs = 0;
  for (BlockArgument array : kernel.getArrays())
    names[array] = exec::KernelOp::isWritten(array)
                       ? fmt::format("out{}", outputs++)
                       : fmt::format("in{}", inputs++);
  for (auto [number, scalar] : llvm::enumerate(kernel.getScalars()))
    uses[scalar] = names[scalar] = fmt::format("scalar{}", number);

  unsigned number = 0;
  for (Operation &op : *kernel.getBody()) {
    if (auto constant = dyn_cast<arith::ConstantOp>(op)) {
      uses[constant] = spellConstant(constant.getValue());
      continue;
    }
    if (movesPacket(&op) || isa<exec::SumRowsOp>(op))
      packetNames[&op] = fmt::format("packet{}", packetNames.size());
    if (op.getNumResults() == 0)
      continue;
    Value result = op.getResult(0);
    uses[result] = names[result] = fmt::format("v{}", number++);
    if (isa<exec::ReduceOp>(op))
      uses[result] =
          fmt::format("{}({}[{}])", spellType(result.getType()).str(),
                      names[result], variesInLanes(&op) ? "k" : "0");
  }
}

bool PointWriter::variesInLanes(Operation *op) const {
  return plan.packets.lanes > 1 &&
         (stages.getDimensions(op) & plan.packets.dimensionBit());
}

bool PointWriter::movesPacket(Operation *op) const {
  std::optional<exec::Access> access = exec::Access::of(op);
  return access && !isa<exec::SumRowsOp>(op) &&
         plan.packets.moves(*access, stages);
}

void PointWriter::keep(Operation *op, bool eachTurn) {
  Value value = op->getResult(0);
  std::string sizes;
  std::string subscripts;
  if (eachTurn) {
    sizes = fmt::format("[{}]", plan.getTurns());
    subscripts = "[turn]";
  }
  if (variesInLanes(op)) {
    sizes += fmt::format("[{}]", plan.packets.lanes);
    subscripts += "[k]";
  }
  out.line("{} {}{};", spellType(value.getType()).str(), names[value], sizes);
  uses[value] = names[value] + subscripts;
  kept.insert(value);
}

std::string PointWriter::spellLinear(ArrayRef<int64_t> strides, int64_t offset,
                                     bool inLane) const {
  // Coordinates may overshoot by a block of packets before they are tested.
  double largest = std::abs(static_cast<double>(offset));
  for (auto [d, stride] : llvm::enumerate(strides))
    largest += std::abs(static_cast<double>(stride)) *
               static_cast<double>(plan.extents[d] *
                                   (std::cmp_equal(d, plan.packets.dimension)
                                        ? plan.packets.lanes
                                        : 1));
  StringRef suffix = largest > INT32_MAX ? "LL" : "";

  std::string sum;
  auto add = [&](const std::string &term) {
    sum += (sum.empty() ? "" : " + ") + term;
  };
  for (auto [d, stride] : llvm::enumerate(strides)) {
    if (stride == 0 || plan.packets.shape[d] == 1)
      continue;
    std::string coordinate = fmt::format("i{}", d);
    if (inLane && std::cmp_equal(d, plan.packets.dimension))
      coordinate = fmt::format("({} + k)", coordinate);
    add(stride == 1 && suffix.empty()
            ? coordinate
            : fmt::format("{} * {}{}", coordinate, stride, suffix.str()));
  }
  if (offset != 0 || sum.empty())
    add(fmt::format("{}", offset));
  return sum;
}

std::string PointWriter::spellIndex(const exec::Access &access,
                                    bool inLane) const {
  std::string index = spellLinear(access.strides, access.offset, inLane);
  if (!access.displacement)
    return index;
  return fmt::format("{}i64({})", index == "0" ? "" : index + " + ",
                     spell(access.displacement));
}

std::string PointWriter::spellCondition(Operation *op, const Point &point,
                                        bool inLane) const {
  const Packets &packets = plan.packets;
  uint64_t varying = stages.getDimensions(op);
  std::string condition;
  if (hasEffect(op) || (varying & point.liveDimensions))
    condition = point.live;
  if (inLane && packets.arePartial())
    addCondition(condition,
                 packets.anchor ? "begin <= k && k < end" : "k < end");
  if (isa<exec::StoreOp, exec::CheckOp>(op)) {
    addCondition(condition, point.leader);
    // Of the points that would do the same, the first one does.
    for (auto [d, size] : llvm::enumerate(packets.shape))
      if (size > 1 && ((point.dimensions & ~varying) >> d & 1))
        addCondition(condition, fmt::format("i{} <= 0", d));
  }
  if (auto access = exec::Access::of(op); access && access->mask)
    addCondition(condition, spell(access->mask));
  if (op->hasAttr(schedule::kGuardedAttr))
    addCondition(condition, "!status[0]");
  return condition;
}

std::string PointWriter::spellPacketType(Operation *op) const {
  return fmt::format("Packet<{}, {}>",
                     spellType(getElementTypeOrSelf(getAccess(op).array)).str(),
                     plan.packets.lanes);
}

std::string PointWriter::spellPacketCall(Operation *op, const char *function,
                                         const std::string &packet) const {
  exec::Access access = getAccess(op);
  std::string arguments = fmt::format("{} + ({})", getName(access.array),
                                      spellIndex(access, false));
  if (!packet.empty())
    arguments += ", " + packet;
  if (plan.packets.arePartial())
    arguments += plan.packets.anchor ? ", begin, end" : ", 0, end";
  return fmt::format("{}<{}>({})", function, plan.packets.lanes, arguments);
}

std::string PointWriter::spellLoad(Operation *op, const Point &point) const {
  if (movesPacket(op))
    return packetNames.lookup(op) + ".lane[k]";
  exec::Access access = getAccess(op);
  bool inLane = variesInLanes(op);
  std::string element = redirected.lookup(op);
  if (element.empty())
    element = fmt::format("{}[{}]", getName(access.array),
                          spellIndex(access, inLane));
  std::string condition = spellCondition(op, point, inLane);
  if (condition.empty())
    return element;
  return fmt::format("{} ? {} : {}()", condition, element,
                     spellType(op->getResult(0).getType()).str());
}

void PointWriter::define(Value value, const std::string &expression) {
  if (kept.contains(value))
    return out.line("{} = {};", uses[value], expression);
  out.line("const {} {} = {};", spellType(value.getType()).str(), names[value],
           expression);
}

void PointWriter::writeScalar(Operation *op, const Point &point, bool inLane) {
  if (isa<arith::ConstantOp>(op))
    return;
  Value result = op->getResult(0);
  if (isa<exec::LoadOp>(op))
    return define(result, spellLoad(op, point));
  if (auto index = dyn_cast<exec::IndexOp>(op))
    return define(result,
                  spellLinear(index.getStrides(),
                              static_cast<int64_t>(index.getOffset()), inLane));
  if (auto scan = dyn_cast<exec::ScanOp>(op)) {
    if (plan.steps == 1)
      return define(result, spell(scan.getValue()));
    // Threads without a point come last, so what they bring is never used.
    Accumulator total(scan.getCombiner(), result.getType());
    return define(result,
                  fmt::format("scan_group<{}, {}, {}>({}, {}_carry)",
                              plan.groupSize, total.type, total.function,
                              spell(scan.getValue()), names[result]));
  }
  SmallVector<std::string> operands = llvm::map_to_vector(
      op->getOperands(), [&](Value operand) { return spell(operand); });
  if (isa<arith::ShRUIOp>(op))
    operands[0] = spellShifted(op);
  std::string expression = spellOp(op, operands).value_or("");
  if (canInline(op) && expression.size() <= kLongestInlinedExpression)
    uses[result] =
        fmt::format("{}({})", spellType(result.getType()).str(), expression);
  else
    define(result, expression);
}

std::optional<std::string> PointWriter::spellRunStart(Value value, int64_t run,
                                                      unsigned stage) const {
  Operation *op = value.getDefiningOp();
  if (!op || !variesInLanes(op) || stages.getFirstUse(op) != stage)
    return std::nullopt;
  if (auto index = dyn_cast<exec::IndexOp>(op)) {
    for (auto [d, stride] : llvm::enumerate(index.getStrides()))
      if (std::cmp_equal(d, plan.packets.dimension) ? stride != 1
                                                    : stride % run != 0)
        return std::nullopt;
    if (index.getOffset() % run != 0)
      return std::nullopt;
    return fmt::format("u64({0} + k / {1} * {1})",
                       spellLinear(index.getStrides(),
                                   static_cast<int64_t>(index.getOffset())),
                       run);
  }
  if (!isa<arith::AddIOp>(op))
    return std::nullopt;
  for (unsigned side : {0, 1}) {
    Value base = op->getOperand(1 - side);
    if ((stages.getDimensions(base) & plan.packets.dimensionBit()) ||
        !isMultiple(base, run))
      continue;
    if (auto start = spellRunStart(op->getOperand(side), run, stage))
      return fmt::format("({} + {})", spell(base), *start);
  }
  return std::nullopt;
}

std::string PointWriter::spellShifted(Operation *shift) const {
  Value value = shift->getOperand(0);
  APInt distance;
  if (!plan.packets.anchor &&
      matchPattern(shift->getOperand(1), m_ConstantInt(&distance)))
    for (int64_t run = plan.packets.lanes; run > 1; run /= 2)
      if (distance.uge(llvm::Log2_64(run)))
        if (auto start = spellRunStart(value, run, stages.getFirstUse(shift)))
          return *start;
  return spell(value);
}

bool PointWriter::canInline(Operation *op) const {
  if (!op->hasOneUse() || isa<FloatType>(op->getResult(0).getType()))
    return false;
  Operation *user = *op->user_begin();
  return !isa<exec::ExecDialect>(user->getDialect()) &&
         stages.getDimensions(user) == stages.getDimensions(op) &&
         stages.getFirstUse(user) == stages.getFirstUse(op);
}

void PointWriter::writeEffect(Operation *op, const Point &point, bool inLane) {
  std::string condition = spellCondition(op, point, inLane);
  Value value = op->getOperand(0);
  if (auto check = dyn_cast<exec::CheckOp>(op)) {
    addCondition(condition, "!" + spell(value));
    return out.guarded(condition, fmt::format("atomicMax(status, {});",
                                              getCheckCode(check, bundle)));
  }
  if (auto reduce = dyn_cast<exec::ReduceOp>(op)) {
    Accumulator total(reduce.getCombiner(), value.getType());
    std::string operand = spell(value);
    if (total.type != spellType(value.getType()))
      operand = fmt::format("{}({})", total.type, operand);
    return out.guarded(condition,
                       fmt::format("{0}[{1}] = {2}({0}[{1}], {3});",
                                   names[reduce], variesInLanes(op) ? "k" : "0",
                                   total.function, operand));
  }
  if (isa<exec::SumRowsOp>(op))
    return out.guarded(condition,
                       fmt::format("{}[turn].lane[{}] += {};", packetNames[op],
                                   inLane ? "k" : "0", spell(value)));

  exec::Access access = getAccess(op);
  std::string target = movesPacket(op)
                           ? packetNames[op] + ".lane[k]"
                           : fmt::format("{}[{}]", getName(access.array),
                                         spellIndex(access, inLane));
  std::string stored = spell(value);
  if (auto scatter = dyn_cast<exec::AccumulateOp>(op)) {
    Accumulator total(scatter.getCombiner(), value.getType());
    stored = scatter.getCombiner() == exec::Combiner::Sum
                 ? spellSum(value.getType(), target, stored)
                 : fmt::format("{0}({1}({2}), {1}({3}))", total.function,
                               total.type, target, stored);
  }
  out.guarded(movesPacket(op) ? "" : condition,
              fmt::format("{} = {};", target, stored));
}

void PointWriter::declareSums(exec::SumRowsOp op) {
  out.line("{} {}[{}] = {{}};", spellPacketType(op), packetNames[op],
           plan.getTurns());
}

void PointWriter::storeSums(exec::SumRowsOp op, const Point &point) {
  exec::Access access = getAccess(op);
  std::string sums = packetNames[op] + "[turn]";
  if (plan.packets.moves(access, stages))
    return out.line("{};", spellPacketCall(op, "store", sums));
  bool inLane = plan.packets.lanes > 1;
  out.line("#pragma unroll");
  out.open("for (int k = 0; k < {}; ++k)", plan.packets.lanes);
  out.guarded(spellCondition(op, point, inLane),
              fmt::format("{}[{}] = {}.lane[k];", getName(access.array),
                          spellIndex(access, inLane), sums));
  out.close();
}

void PointWriter::declarePacket(Operation *op, const Point &point) {
  std::string type = spellPacketType(op);
  if (isa<exec::StoreOp>(op))
    return out.line("{} {};", type, packetNames[op]);
  std::string load = spellPacketCall(op, "load", "");
  if (std::string condition = spellCondition(op, point, false);
      !condition.empty())
    load = fmt::format("{} ? {} : {}()", condition, load, type);
  out.line("{}auto {} = {};", isa<exec::LoadOp>(op) ? "const " : "",
           packetNames[op], load);
}

void PointWriter::write(ArrayRef<Operation *> ops, const Point &point) {
  // A reduction takes something from every lane, even if it is the same.
  auto isPerLane = [&](Operation *op) {
    return isa<exec::ReduceOp>(op) ? plan.packets.lanes > 1 : variesInLanes(op);
  };
  auto writeAll = [&](bool inLane, bool effects) {
    for (Operation *op : ops) {
      if (isPerLane(op) != inLane || hasEffect(op) != effects)
        continue;
      if (effects)
        writeEffect(op, point, inLane);
      else
        writeScalar(op, point, inLane);
    }
  };

  // Effects come after all loads, since an output may be an input's memory.
  writeAll(/*inLane=*/false, /*effects=*/false);
  for (Operation *op : ops)
    if (movesPacket(op))
      declarePacket(op, point);
  if (llvm::any_of(ops, isPerLane)) {
    out.line("#pragma unroll");
    out.open("for (int k = 0; k < {}; ++k)", plan.packets.lanes);
    writeAll(/*inLane=*/true, /*effects=*/false);
    writeAll(/*inLane=*/true, /*effects=*/true);
    out.close();
  }
  for (Operation *op : ops)
    if (movesPacket(op) && hasEffect(op))
      out.guarded(spellCondition(op, point, false),
                  spellPacketCall(op, "store", packetNames[op]) + ";");
  writeAll(/*inLane=*/false, /*effects=*/true);
}

} // namespace shardwright::cuda
