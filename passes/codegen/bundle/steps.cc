#include "shardwright/passes/codegen/bundle/steps.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/TypeUtilities.h"
#include "shardwright/dialects/exec/program_ops.h"
#include "shardwright/dialects/spmd/ops.h"
#include "shardwright/passes/codegen/bundle/signature.h"
#include "shardwright/passes/codegen/bundle/target.h"
#include "shardwright/passes/codegen/schedule/marks.h"
#include "shardwright/passes/common/source.h"
#include "shardwright/rules/text.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"

using namespace mlir;

namespace shardwright::emit {
namespace {

using runtime::BufferRef;
using runtime::Space;
using Steps = std::vector<runtime::Step>;

class StepWriter {
public:
  StepWriter(const KernelTable &kernels, ArrayRef<int64_t> resultTensors,
             bool withLibraries, runtime::Bundle &bundle)
      : kernels(kernels), resultTensors(resultTensors),
        withLibraries(withLibraries), bundle(bundle) {}

  LogicalResult describeBlock(Block &block, Steps &steps);

private:
  LogicalResult describeOp(Operation *op, Steps &steps);
  runtime::Launch describe(ArrayRef<exec::LaunchOp> pack);
  runtime::Launch describe(exec::BuiltinOp op);
  runtime::MatMul describe(exec::MatmulOp op);
  runtime::Collective describe(exec::CollectiveOp op);
  runtime::RaggedAllToAll describe(exec::RaggedAllToAllOp op);
  FailureOr<runtime::Call> describe(exec::CallOp op);
  FailureOr<std::string> addLibrary(exec::CallOp op);
  std::vector<runtime::Message> describeMessages(exec::TransferOp op,
                                                 OperandRange buffers);
  LogicalResult describePipeline(scf::ForOp loop, runtime::Pipeline &pipeline);
  BufferRef getBuffer(Value buffer);
  BufferRef getBuffer(Value buffer, Value offset);
  int64_t addConstant(DenseElementsAttr elements);
  std::optional<int64_t> noteEvent(std::optional<int64_t> event);

  const KernelTable &kernels;
  ArrayRef<int64_t> resultTensors;
  bool withLibraries;
  runtime::Bundle &bundle;
  DenseMap<Attribute, int64_t> constantOffsets;
  /// From a library's path to its name in the bundle.
  llvm::StringMap<std::string> libraries;
};

} // namespace

static runtime::Scalar getScalar(Value value) {
  if (std::optional<int64_t> constant = getConstantIntValue(value))
    return *constant;
  if (auto index = value.getDefiningOp<spmd::AxisIndexOp>()) {
    spmd::Mesh mesh = *spmd::Mesh::lookup(index, index.getMeshAttr());
    spmd::Axis axis = mesh.resolve(index.getAxis());
    return runtime::Coordinate{mesh.getStride(axis), axis.size};
  }
  runtime::LoopCounter counter;
  for (auto loop = scf::getForInductionVarOwner(value);
       (loop = loop->getParentOfType<scf::ForOp>());)
    ++counter.depth;
  return counter;
}

int64_t StepWriter::addConstant(DenseElementsAttr elements) {
  auto [known, isNew] = constantOffsets.try_emplace(elements);
  if (!isNew)
    return known->second;
  std::string &data = bundle.files[runtime::kConstantsFile];
  data.resize(llvm::alignTo(data.size(), runtime::kBufferAlignment));
  known->second = std::ssize(data);
  // MLIR packs booleans into bits, and keeps one element of a splat.
  ArrayRef<char> raw = elements.getRawData();
  if (elements.getElementType().isInteger(1))
    llvm::append_range(data, elements.getValues<bool>());
  else
    for (int64_t i = elements.isSplat() ? elements.size() : 1; i > 0; --i)
      data.append(raw.data(), raw.size());
  return known->second;
}

std::optional<int64_t> StepWriter::noteEvent(std::optional<int64_t> event) {
  bundle.manifest.eventCount =
      std::max(bundle.manifest.eventCount, event.value_or(-1) + 1);
  return event;
}

BufferRef StepWriter::getBuffer(Value buffer) {
  if (auto argument = dyn_cast<BlockArgument>(buffer))
    return {Space::Tensor, argument.getArgNumber()};
  if (auto result = buffer.getDefiningOp<exec::ResultOp>())
    return {Space::Tensor, resultTensors[result.getIndex()]};
  if (auto constant = buffer.getDefiningOp<exec::ConstantOp>())
    return {.space = Space::Constants,
            .offset =
                addConstant(cast<DenseElementsAttr>(constant.getValue()))};
  auto temporary = buffer.getDefiningOp<exec::TemporaryOp>();
  BufferRef ref{.offset = static_cast<int64_t>(temporary.getOffset())};
  if (auto slots = static_cast<int64_t>(temporary.getSlots()); slots > 1)
    ref.terms.push_back({runtime::LoopCounter{.period = slots},
                         exec::getSlotStride(temporary)});
  return ref;
}

BufferRef StepWriter::getBuffer(Value buffer, Value offset) {
  BufferRef ref = getBuffer(buffer);
  int64_t bytes = exec::getElementBytes(getElementTypeOrSelf(buffer));
  exec::LinearForm form = *exec::LinearForm::of(offset);
  ref.offset += form.constant * bytes;
  for (auto [scalar, factor] : form.terms)
    ref.terms.push_back({getScalar(scalar), factor * bytes});
  return ref;
}

runtime::Launch StepWriter::describe(ArrayRef<exec::LaunchOp> pack) {
  runtime::Launch launch{kernels.getNumber(pack.front())};
  for (exec::LaunchOp op : pack) {
    for (auto [number, array] :
         llvm::enumerate(op.getOperands().drop_back(op.getScalars().size())))
      launch.buffers.emplace_back(getBuffer(array)).offset +=
          exec::getArrayOffset(op, number) *
          exec::getElementBytes(getElementTypeOrSelf(array));
    if (exec::KernelOp kernel = kernels.getKernel(op);
        hasChecks(kernel) || schedule::hasGuardedWrites(kernel))
      launch.buffers.push_back({Space::StatusWord});
    for (Value scalar : op.getScalars())
      launch.scalars.push_back(getScalar(scalar));
  }
  return launch;
}

runtime::Launch StepWriter::describe(exec::BuiltinOp op) {
  runtime::Launch launch{.kernel = kernels.getNumber(op),
                         .flops = schedule::getFlops(op.getGiven())};
  for (auto [view, offset] : llvm::zip_equal(op.getViews(), op.getOffsets()))
    launch.buffers.push_back(getBuffer(op->getOperand(view.operand), offset));
  for (Value scalar : op.getScalars())
    launch.scalars.push_back(getScalar(scalar));
  return launch;
}

runtime::MatMul StepWriter::describe(exec::MatmulOp op) {
  auto getStrides = [](ArrayRef<int64_t> s) {
    return runtime::MatrixStrides{{s[0], s[1]}, s[2], s[3]};
  };
  ArrayRef<int64_t> sizes = op.getSizes();
  return {.problem = {.operandType = *getElementType(op.getLhs().getType()),
                      .resultType = *getElementType(op.getOutput().getType()),
                      .batch = {sizes[0], sizes[1]},
                      .m = sizes[2],
                      .n = sizes[3],
                      .k = sizes[4],
                      .a = getStrides(op.getLhsStrides()),
                      .b = getStrides(op.getRhsStrides()),
                      .c = getStrides(op.getOutputStrides()),
                      .hasBias = op.getBias() != nullptr,
                      .accumulate = op.getAccumulate(),
                      .gelu = op.getGelu(),
                      .geluInput =
                          static_cast<int64_t>(op.getGeluInput().value_or(0)),
                      .tf32 = op.getTf32()},
          .a = getBuffer(op.getLhs(), op.getLhsOffset()),
          .b = getBuffer(op.getRhs(), op.getRhsOffset()),
          .c = getBuffer(op.getOutput(), op.getOutputOffset()),
          .bias = op.getBias() ? getBuffer(op.getBias(), op.getBiasOffset())
                               : BufferRef()};
}

FailureOr<std::string> StepWriter::addLibrary(exec::CallOp op) {
  StringRef path = op.getLibrary();
  if (!withLibraries)
    return path.str();
  if (auto known = libraries.find(path); known != libraries.end())
    return known->second;
  auto contents = llvm::MemoryBuffer::getFile(path);
  if (!contents || !(*contents)->getBuffer().starts_with("\177ELF"))
    return emitError(op.getLoc())
           << "cannot read the kernel of '" << op.getOpName() << "' from '"
           << path << "': "
           << (contents ? "it is no shared library"
                        : contents.getError().message());
  InputObserver::notify(path, (*contents)->getBuffer());
  // Another stage may have added this library, or one of the same name.
  std::string name;
  size_t index = 0;
  do {
    name =
        ("libraries/" + Twine(index++) + "-" + llvm::sys::path::filename(path))
            .str();
  } while (
      bundle.files.try_emplace(name, (*contents)->getBuffer()).first->second !=
      (*contents)->getBuffer());
  return libraries[path] = name;
}

FailureOr<runtime::Call> StepWriter::describe(exec::CallOp op) {
  FailureOr<std::string> library = addLibrary(op);
  if (failed(library))
    return failure();
  std::vector<runtime::CallTensor> tensors;
  for (auto [buffer, shape] : llvm::zip(
           op.getOperands(), op.getShapes().getAsRange<DenseI64ArrayAttr>()))
    tensors.push_back({getBuffer(buffer), *getElementType(buffer.getType()),
                       shape.asArrayRef()});
  for (auto [index, position] : llvm::enumerate(op.getPositions())) {
    ArrayRef<int64_t> split = op.getSplits().slice(3 * index, 3);
    tensors[split[0]].splits.push_back(
        {split[1], split[2], getScalar(position)});
  }

  auto firstOutput = tensors.begin() + std::ssize(op.getInputs());
  runtime::Call call{.op = "'" + op.getOpName().str() + "'",
                     .library = *library,
                     .symbol = op.getSymbol().str(),
                     .inputs = {tensors.begin(), firstOutput},
                     .outputs = {firstOutput, tensors.end()}};
  if (std::string place = findSource(op.getLoc()).line; !place.empty())
    call.op += " at " + place;
  for (NamedAttribute attr : op.getGiven()) {
    if (auto real = dyn_cast<FloatAttr>(attr.getValue()))
      call.attributes.push_back(
          {attr.getName().str(), real.getValueAsDouble()});
    else if (auto integer = dyn_cast<IntegerAttr>(attr.getValue()))
      call.attributes.push_back({attr.getName().str(), integer.getInt()});
  }
  return call;
}

static runtime::CollectiveKind convert(exec::CollectiveKind kind) {
  switch (kind) {
  case exec::CollectiveKind::AllReduce:
    return runtime::CollectiveKind::AllReduce;
  case exec::CollectiveKind::AllGather:
    return runtime::CollectiveKind::AllGather;
  case exec::CollectiveKind::ReduceScatter:
    return runtime::CollectiveKind::ReduceScatter;
  case exec::CollectiveKind::AllToAll:
    return runtime::CollectiveKind::AllToAll;
  case exec::CollectiveKind::Permute:
    return runtime::CollectiveKind::Permute;
  }
  llvm_unreachable("unknown collective");
}

static runtime::Reduction convert(std::optional<exec::Combiner> combiner) {
  if (combiner == exec::Combiner::Max)
    return runtime::Reduction::Max;
  return combiner == exec::Combiner::Min ? runtime::Reduction::Min
                                         : runtime::Reduction::Sum;
}

runtime::Collective StepWriter::describe(exec::CollectiveOp op) {
  spmd::Mesh mesh = *spmd::Mesh::lookup(op, op.getMeshAttr());
  auto type = cast<ShapedType>(op.getInput().getType());
  runtime::Collective collective{
      .exchange = {.kind = convert(op.getKind()),
                   .reduction = convert(op.getCombiner()),
                   .type = *getElementType(type),
                   .count = type.getNumElements(),
                   .group = getGroup(mesh, op.getAxes().getAxes()),
                   .location = findSource(op.getLoc()).line},
      .input = getBuffer(op.getInput()),
      .output = getBuffer(op.getOutput()),
      .event = noteEvent(op.getEvent())};
  if (op.getTo())
    collective.exchange.sourceGroup = std::exchange(
        collective.exchange.group, getGroup(mesh, op.getTo()->getAxes()));
  if (auto sources = op->getAttrOfType<DenseI64ArrayAttr>(exec::kSourcesAttr))
    collective.exchange.sources = sources.asArrayRef().vec();
  return collective;
}

runtime::RaggedAllToAll StepWriter::describe(exec::RaggedAllToAllOp op) {
  spmd::Mesh mesh = *spmd::Mesh::lookup(op, op.getMeshAttr());
  runtime::Group group = getGroup(mesh, op.getAxes().getAxes());
  auto count = [](Value buffer) {
    return cast<ShapedType>(buffer.getType()).getNumElements();
  };
  auto width = static_cast<int64_t>(op.getWidth());
  return {.group = group,
          .type = *getElementType(op.getInput().getType()),
          .width = width,
          .inputRows = count(op.getInput()) / width,
          .outputRows = count(op.getOutput()) / width,
          .runs = count(op.getSent()) / runtime::groupSize(group),
          .back = op.getBack(),
          .known = op.getKnown(),
          .input = getBuffer(op.getInput()),
          .output = getBuffer(op.getOutput()),
          .sent = getBuffer(op.getSent()),
          .received = getBuffer(op.getReceived()),
          .event = noteEvent(schedule::getTransferEvent(op)),
          .location = findSource(op.getLoc()).line};
}

/// `buffers` are some of the op's operands.
std::vector<runtime::Message>
StepWriter::describeMessages(exec::TransferOp op, OperandRange buffers) {
  std::vector<runtime::Message> messages;
  for (OpOperand &operand :
       MutableArrayRef(buffers.getBase(), buffers.size())) {
    auto type = cast<ShapedType>(operand.get().getType());
    messages.push_back(
        {{.kind = op.isDpsInit(&operand) ? runtime::CollectiveKind::Recv
                                         : runtime::CollectiveKind::Send,
          .type = *getElementType(type),
          .count = type.getNumElements(),
          .group = {bundle.manifest.stageAxis},
          .location = findSource(op.getSource(operand.getOperandNumber())).line,
          .peer = static_cast<int64_t>(op.getPeer())},
         getBuffer(operand.get())});
  }
  return messages;
}

LogicalResult StepWriter::describePipeline(scf::ForOp loop,
                                           runtime::Pipeline &pipeline) {
  auto transfers = llvm::to_vector(loop.getOps<exec::TransferOp>());
  exec::TransferOp first = transfers[0], turn = transfers[1],
                   last = transfers[2];
  pipeline = {*getConstantIntValue(loop.getUpperBound()),
              loop->getAttrOfType<IntegerAttr>(exec::kLeadAttr).getInt(),
              {.receives = describeMessages(first, first.getOutputs()),
               .sends = describeMessages(turn, turn.getInputs())},
              {.receives = describeMessages(turn, turn.getOutputs()),
               .sends = describeMessages(last, last.getInputs())},
              loop->hasAttr(schedule::kOverlapsAttr)};
  auto lag = loop->getAttrOfType<IntegerAttr>(exec::kLagAttr);
  pipeline.lag = lag ? lag.getInt() : 0;
  return success(llvm::all_of(*loop.getBody(), [&](Operation &op) {
    runtime::Pipeline::Pass &pass = op.isBeforeInBlock(turn) ? pipeline.forward
                                    : lag && last->isBeforeInBlock(&op)
                                        ? pipeline.deferred
                                        : pipeline.backward;
    return isa<exec::TransferOp>(op) || succeeded(describeOp(&op, pass.steps));
  }));
}

LogicalResult StepWriter::describeOp(Operation *op, Steps &steps) {
  auto add = [&](auto action) {
    steps.push_back({std::move(action)});
    return success();
  };
  return TypeSwitch<Operation *, LogicalResult>(op)
      .Case([&](exec::LaunchOp launch) {
        SmallVector<exec::LaunchOp> pack = exec::getPack(launch);
        return pack.empty() ? success() : add(describe(pack));
      })
      .Case<exec::BuiltinOp, exec::MatmulOp, exec::CollectiveOp,
            exec::RaggedAllToAllOp>(
          [&](auto step) { return add(describe(step)); })
      .Case([&](exec::CallOp call) {
        FailureOr<runtime::Call> step = describe(call);
        return failed(step) ? failure() : add(std::move(*step));
      })
      .Case([&](exec::WaitOp wait) {
        return add(runtime::Wait{static_cast<int64_t>(wait.getEvent())});
      })
      .Case([&](exec::GuardOp guard) {
        return add(runtime::Guard{guard->hasAttr(schedule::kOnDeviceAttr)});
      })
      .Case([&](exec::CopyOp copy) {
        return add(runtime::Copy{getBuffer(copy.getSource()),
                                 getBuffer(copy.getTarget()),
                                 exec::getBytes(copy.getSource().getType()),
                                 copy->hasAttr(schedule::kGuardedAttr)});
      })
      .Case([&](exec::TransferOp transfer) {
        return add(runtime::Transfer{
            describeMessages(transfer, transfer.getOperands()),
            noteEvent(schedule::getTransferEvent(transfer))});
      })
      .Case([&](scf::ForOp loop) {
        if (runtime::Pipeline pipeline; loop->hasAttr(exec::kLeadAttr))
          return failed(describePipeline(loop, pipeline))
                     ? failure()
                     : add(std::move(pipeline));
        runtime::Loop step{*getConstantIntValue(loop.getLowerBound()),
                           *getConstantIntValue(loop.getUpperBound()),
                           *getConstantIntValue(loop.getStep())};
        if (failed(describeBlock(*loop.getBody(), step.body)))
          return failure();
        return add(std::move(step));
      })
      .Case([&](scf::IfOp branch) {
        runtime::Branch step{getBuffer(branch.getCondition()
                                           .getDefiningOp<exec::ConditionOp>()
                                           .getInput())};
        if (failed(describeBlock(*branch.thenBlock(), step.thenSteps)) ||
            (branch.elseBlock() &&
             failed(describeBlock(*branch.elseBlock(), step.elseSteps))))
          return failure();
        return add(std::move(step));
      })
      .Case([](spmd::AxisIndexOp index) -> LogicalResult {
        spmd::Mesh mesh = *spmd::Mesh::lookup(index, index.getMeshAttr());
        if (mesh.isSerial(mesh.resolve(index.getAxis())))
          return index.emitOpError("asks for a serial axis outside its loop");
        return success();
      })
      .Default([](Operation *) { return success(); });
}

LogicalResult StepWriter::describeBlock(Block &block, Steps &steps) {
  return success(llvm::all_of(
      block, [&](Operation &op) { return succeeded(describeOp(&op, steps)); }));
}

LogicalResult describeSteps(func::FuncOp function, const KernelTable &kernels,
                            ArrayRef<int64_t> resultTensors, bool withLibraries,
                            runtime::Bundle &bundle) {
  return StepWriter(kernels, resultTensors, withLibraries, bundle)
      .describeBlock(function.front(), bundle.manifest.schedule);
}

} // namespace shardwright::emit
