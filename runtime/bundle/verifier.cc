#include "shardwright/runtime/bundle/verifier.h"

#include "shardwright/runtime/bundle/bundle.h"
#include "shardwright/runtime/bundle/stages.h"
#include "shardwright/runtime/support/error.h"
#include "shardwright/runtime/support/saturating.h"

#include <algorithm>
#include <set>

namespace shardwright::runtime {
namespace {

bool isIndex(int64_t index, const auto &list) {
  return index >= 0 && index < std::ssize(list);
}

bool isMessage(const Exchange &exchange) {
  return exchange.kind == CollectiveKind::Send ||
         exchange.kind == CollectiveKind::Recv;
}

bool hasDeviceGuard(const std::vector<Step> &steps) {
  return std::ranges::any_of(steps, isDeviceGuard);
}

class ScheduleVerifier {
public:
  /// Of the schedule that `rank` runs.
  ScheduleVerifier(const Bundle &bundle, int64_t rank)
      : bundle(bundle), manifest(bundle.manifest), rank(rank),
        ranks(rankCount(manifest.mesh)) {}

  Status run() {
    int64_t arena = manifest.arenaBytesOf(rank);
    if (arena < 0 || arena > kMaxBytes)
      return error("an arena cannot have {} bytes", arena);
    SW_TRY(verify(manifest.scheduleOf(rank)));
    // A rank that stopped at its guard would leave the others waiting.
    bool onDevice = hasDeviceGuard(manifest.scheduleOf(0));
    if (onDevice != hasDeviceGuard(manifest.scheduleOf(rank)) ||
        (deviceGuards > 0 &&
         (!onDevice || guards > 1 || manifest.target != Target::Cuda)))
      return error("a guard on the device must be the only guard of each "
                   "schedule, at its top level, and needs CUDA");
    return {};
  }

private:
  Status verify(const std::vector<Step> &steps) {
    std::set<int64_t> outer = std::exchange(started, {});
    for (size_t i = 0; i < steps.size(); ++i) {
      Status status = std::visit(
          [&](const auto &action) { return verify(action); }, steps[i].action);
      if (!status.ok())
        return status.within(text("step {}", i));
    }
    if (!started.empty())
      return error("nothing waits for event {}", *started.begin());
    started = std::move(outer);
    return {};
  }

  /// The least and the greatest value of a scalar.
  using Range = std::pair<int64_t, int64_t>;

  Result<Range> rangeOf(const Scalar &scalar) const {
    if (const auto *axis = std::get_if<Coordinate>(&scalar)) {
      SW_TRY(strideSpans({{axis->stride, axis->size}}, ranks).status());
      return Range(0, axis->size - 1);
    }
    if (const auto *counter = std::get_if<LoopCounter>(&scalar)) {
      if (!isIndex(counter->depth, loops))
        return error("there is no loop at depth {}", counter->depth);
      if (counter->period == 0)
        return loops[counter->depth];
      if (counter->period < 0 || loops[counter->depth].first < 0)
        return error("a counter cannot have the period {}", counter->period);
      return Range(0, counter->period - 1);
    }
    return Range(std::get<int64_t>(scalar), std::get<int64_t>(scalar));
  }

  Result<int64_t> spaceBytes(const BufferRef &buffer) const {
    switch (buffer.space) {
    case Space::Arena:
      return manifest.arenaBytesOf(rank);
    case Space::StatusWord:
      return int64_t{sizeof(int32_t)};
    case Space::Constants:
      if (!bundle.files.contains(kConstantsFile))
        return error("the bundle has no '{}'", kConstantsFile);
      return std::ssize(bundle.files.at(kConstantsFile));
    case Space::Tensor:
      break;
    }
    if (!isIndex(buffer.tensor, manifest.tensors))
      return error("there is no tensor {}", buffer.tensor);
    const Tensor &tensor = manifest.tensors[buffer.tensor];
    if (!tensor.isHeldBy(rank))
      return error("'{}' is not on this stage", tensor.name);
    return localBytes(tensor);
  }

  Status verifyRead(const BufferRef &buffer, int64_t bytes) const {
    SW_TRY_ASSIGN(int64_t available, spaceBytes(buffer));
    __int128 first = buffer.offset, last = buffer.offset;
    for (const OffsetTerm &term : buffer.terms) {
      SW_TRY_ASSIGN(Range range, rangeOf(term.scalar));
      __int128 a = __int128{range.first} * term.bytes;
      __int128 b = __int128{range.second} * term.bytes;
      first += std::min(a, b);
      last += std::max(a, b);
      if (first < -kMaxBytes || last > kMaxBytes)
        break;
    }
    if (bytes < 0 || first < 0 || last + bytes > available)
      return error("{} bytes at offset {} do not fit a buffer of {} bytes",
                   bytes, buffer.offset, available);
    return {};
  }

  Status verifyWrite(const BufferRef &buffer, int64_t bytes) const {
    SW_TRY(verifyRead(buffer, bytes));
    if (buffer.space == Space::Constants)
      return error("it writes to the constants");
    if (buffer.space != Space::Tensor)
      return {};
    const Tensor &tensor = manifest.tensors[buffer.tensor];
    if (tensor.role != Role::Result && !tensor.updated)
      return error("it writes to '{}', which is read-only", tensor.name);
    return {};
  }

  Status verify(const Launch &launch) const {
    if (!isIndex(launch.kernel, manifest.kernels))
      return error("there is no kernel {}", launch.kernel);
    for (const BufferRef &buffer : launch.buffers)
      SW_TRY(verifyRead(buffer, 0));
    for (const Scalar &scalar : launch.scalars)
      SW_TRY(rangeOf(scalar).status());
    const Kernel &kernel = manifest.kernels[launch.kernel];
    if (kernel.convolution)
      return verifyBuffers(launch, *kernel.convolution);
    return kernel.groupedProduct ? verifyBuffers(launch, *kernel.groupedProduct)
                                 : Status();
  }

  /// For one of the runtime's own kernels, which writes its last buffer.
  Status verifyBuffers(const Launch &launch, const auto &problem) const {
    SW_TRY_ASSIGN(auto bytes, countBufferBytes(problem));
    if (launch.buffers.size() != bytes.size())
      return error("kernel {} takes {} buffers", launch.kernel, bytes.size());
    for (size_t i = 0; i < bytes.size(); ++i)
      SW_TRY(verifyRead(launch.buffers[i], bytes[i]));
    return verifyWrite(launch.buffers.back(), bytes.back());
  }

  static Result<int64_t> matrixBytes(const MatMulProblem &problem,
                                     const MatrixStrides &strides, int64_t rows,
                                     int64_t columns, ElementType type) {
    if (strides.row != 1 && strides.column != 1 && rows != 1 && columns != 1)
      return error("a matrix has neither a row nor a column stride of 1");
    int64_t elements = 1;
    for (auto [size, stride] :
         {std::pair(problem.batch[0], strides.batch[0]),
          std::pair(problem.batch[1], strides.batch[1]),
          std::pair(rows, strides.row), std::pair(columns, strides.column)}) {
      if (size < 1 || stride < 0)
        return error("a matrix has a size below 1 or a negative stride");
      elements = saturatingAdd(elements, saturatingMultiply(size - 1, stride));
    }
    return saturatingMultiply(elements, byteWidth(type));
  }

  Status verify(const MatMul &product) const {
    const MatMulProblem &p = product.problem;
    ElementType in = p.operandType, out = p.resultType;
    if (!isFloat(in) || in == ElementType::F64 ||
        (out != in && out != ElementType::F32))
      return error("there is no matrix product from {} to {}", toString(in),
                   toString(out));
    SW_TRY_ASSIGN(int64_t a, matrixBytes(p, p.a, p.m, p.k, in));
    SW_TRY_ASSIGN(int64_t b, matrixBytes(p, p.b, p.k, p.n, in));
    SW_TRY_ASSIGN(int64_t c, matrixBytes(p, p.c, p.m, p.n, out));
    SW_TRY(verifyRead(product.a, a));
    SW_TRY(verifyRead(product.b, b));
    if (p.hasBias)
      SW_TRY(verifyRead(product.bias, saturatingMultiply(p.n, byteWidth(out))));
    if (p.gelu && (manifest.target != Target::Cuda || p.accumulate ||
                   p.batch != std::array<int64_t, 2>{1, 1} || p.c.column != 1))
      return error("this product cannot apply GELU");
    if (p.geluInput != 0 && (!p.gelu || p.geluInput < c / byteWidth(out)))
      return error("the input of a product's GELU must lie after its result");
    return verifyWrite(
        product.c,
        saturatingAdd(c, saturatingMultiply(p.geluInput, byteWidth(out))));
  }

  Result<int64_t> shardBytes(const CallTensor &tensor) const {
    if (!isPlausibleShape(tensor.shape))
      return error("a kernel's tensor has an impossible shape");
    Shape shape = tensor.shape;
    for (const Split &split : tensor.splits) {
      SW_TRY_ASSIGN(Range range, rangeOf(split.position));
      if (!isIndex(split.dim, shape) || range.first < 0 ||
          range.second >= split.size || split.size > kMaxBytes)
        return error("a kernel's tensor has an impossible split");
      shape[split.dim] = split.getChunk(shape[split.dim]);
    }
    return saturatingMultiply(elementCount(shape), byteWidth(tensor.type));
  }

  Status verify(const Call &call) const {
    if (!bundle.files.contains(call.library))
      return error("the bundle has no '{}'", call.library);
    for (const CallTensor &input : call.inputs) {
      SW_TRY_ASSIGN(int64_t bytes, shardBytes(input));
      SW_TRY(verifyRead(input.buffer, bytes));
    }
    for (const CallTensor &output : call.outputs) {
      SW_TRY_ASSIGN(int64_t bytes, shardBytes(output));
      SW_TRY(verifyWrite(output.buffer, bytes));
    }
    return {};
  }

  Status start(std::optional<int64_t> event) {
    if (!event)
      return {};
    if (*event < 0 || *event >= manifest.eventCount)
      return error("there is no event {}", *event);
    if (!pending.insert(*event).second)
      return error("event {} is still in use", *event);
    started.insert(*event);
    return {};
  }

  static Status verifySources(const Exchange &permute) {
    int64_t size = groupSize(permute.group);
    if (!permute.sources.empty() && std::ssize(permute.sources) != size)
      return error("{} needs a source for each of {} positions",
                   toString(permute), size);
    std::set<int64_t> seen;
    for (int64_t source : permute.sources)
      if (source != -1 &&
          (source < 0 || source >= size || !seen.insert(source).second))
        return error("{} cannot receive from position {}", toString(permute),
                     source);
    return {};
  }

  Status verify(const Collective &collective) {
    const Exchange &exchange = collective.exchange;
    if (isMessage(exchange))
      return error("a {} is no collective", toString(exchange.kind));
    SW_TRY_ASSIGN(auto spans, strideSpans(exchange.group, ranks));
    if (exchange.kind == CollectiveKind::Permute) {
      SW_TRY_ASSIGN(auto sourceSpans, strideSpans(exchange.sourceGroup, ranks));
      if (spans != sourceSpans)
        return error("the groups {} and {} of a permute hold different ranks",
                     toString(exchange.sourceGroup), toString(exchange.group));
      SW_TRY(verifySources(exchange));
    }
    int64_t size = groupSize(exchange.group), width = byteWidth(exchange.type);
    bool scatters = exchange.kind == CollectiveKind::ReduceScatter ||
                    exchange.kind == CollectiveKind::AllToAll;
    if (!isPlausibleShape(std::array{exchange.count, size}) ||
        (scatters && exchange.count % size != 0))
      return error("{} cannot have {} elements", toString(exchange),
                   exchange.count);
    SW_TRY(start(collective.event));
    SW_TRY(verifyRead(collective.input, exchange.count * width));
    return verifyWrite(collective.output, exchange.outputCount() * width);
  }

  Status verify(const RaggedAllToAll &exchange) {
    SW_TRY(strideSpans(exchange.group, ranks).status());
    int64_t positions = groupSize(exchange.group);
    if (exchange.width < 1 || exchange.runs < 1 ||
        !isPlausibleShape(std::array{positions, exchange.runs}) ||
        !isPlausibleShape(std::array{exchange.inputRows, exchange.width}) ||
        !isPlausibleShape(std::array{exchange.outputRows, exchange.width}))
      return error("{} has impossible sizes", toString(exchange));
    int64_t row = exchange.width * byteWidth(exchange.type);
    int64_t lengths = positions * exchange.runs * byteWidth(ElementType::I32);
    SW_TRY(start(exchange.event));
    SW_TRY(verifyRead(exchange.sent, lengths));
    SW_TRY(verifyRead(exchange.received, lengths));
    SW_TRY(verifyRead(exchange.input, exchange.inputRows * row));
    return verifyWrite(exchange.output, exchange.outputRows * row);
  }

  Status verify(const Wait &wait) {
    if (!started.erase(wait.event))
      return error("no collective of this list has started event {}",
                   wait.event);
    pending.erase(wait.event);
    return {};
  }

  Status verify(const Copy &copy) const {
    SW_TRY(verifyRead(copy.source, copy.bytes));
    return verifyWrite(copy.target, copy.bytes);
  }

  Status verify(const Guard &guard) {
    ++guards;
    deviceGuards += guard.onDevice;
    return {};
  }

  Status verify(const Branch &branch) {
    SW_TRY(verifyRead(branch.condition, 1));
    SW_TRY(verify(branch.thenSteps).within("then"));
    return verify(branch.elseSteps).within("else");
  }

  Status verify(const Loop &loop) {
    if (loop.step < 1 || loop.step > kMaxBytes || loop.begin < -kMaxBytes ||
        loop.begin > kMaxBytes || loop.end < loop.begin || loop.end > kMaxBytes)
      return error("a loop cannot run from {} to {} by {}", loop.begin,
                   loop.end, loop.step);
    int64_t span = std::max<int64_t>(loop.end - loop.begin - 1, 0);
    loops.emplace_back(loop.begin, loop.begin + span / loop.step * loop.step);
    Status status = verify(loop.body);
    loops.pop_back();
    return status;
  }

  Status verify(const std::vector<Message> &messages) const {
    const AxisRef &axis = manifest.stageAxis;
    if (!pending.empty())
      return error("event {} is still in use", *pending.begin());
    for (const auto &[exchange, buffer] : messages) {
      if (!isMessage(exchange) || exchange.group != Group{axis} ||
          !isIndex(exchange.peer, manifest.stages) ||
          exchange.peer == axis.coordinate(rank))
        return error("{} is no message between two stages", toString(exchange));
      int64_t bytes =
          exchange.count < 0
              ? -1
              : saturatingMultiply(exchange.count, byteWidth(exchange.type));
      SW_TRY(exchange.kind == CollectiveKind::Send
                 ? verifyRead(buffer, bytes)
                 : verifyWrite(buffer, bytes));
    }
    return {};
  }

  Status verify(const Transfer &transfer) {
    SW_TRY(verify(transfer.messages));
    return start(transfer.event);
  }

  Status verify(const Pipeline::Pass &pass) {
    SW_TRY(verify(pass.receives));
    SW_TRY(verify(pass.steps));
    return verify(pass.sends);
  }

  Status verify(const Pipeline &pipeline) {
    int64_t stages = std::ssize(manifest.stages);
    if (pipeline.lead < 0 || pipeline.lead >= stages ||
        pipeline.microbatches < 1 ||
        pipeline.microbatches > kMaxPipelineWork / stages)
      return error("{} stages cannot run {} microbatches with a lead of {}",
                   stages, pipeline.microbatches, pipeline.lead);
    if (pipeline.lag < 0 || pipeline.lag >= stages)
      return error("{} stages cannot have a lag of {}", stages, pipeline.lag);
    if (!pipeline.deferred.receives.empty() || !pipeline.deferred.sends.empty())
      return error("a deferred pass cannot have messages");
    loops.emplace_back(0, pipeline.microbatches - 1);
    SW_TRY(verify(pipeline.forward).within("forward"));
    SW_TRY(verify(pipeline.backward).within("backward"));
    SW_TRY(verify(pipeline.deferred).within("deferred"));
    loops.pop_back();
    return {};
  }

  const Bundle &bundle;
  const Manifest &manifest;
  int64_t rank;
  int64_t ranks;
  std::vector<Range> loops;
  int64_t guards = 0, deviceGuards = 0;
  /// Events that await their Wait: all of them, and those of the present list.
  std::set<int64_t> pending, started;
};

Status verifySignature(const Manifest &manifest) {
  int64_t ranks = 1;
  for (const MeshAxis &axis : manifest.mesh) {
    if (axis.size < 1)
      return error("axis \"{}\" has the size {}", axis.name, axis.size);
    ranks = saturatingMultiply(ranks, axis.size);
  }
  if (ranks > kMaxRanks)
    return error("the mesh has more than {} ranks", kMaxRanks);

  std::set<std::string> resultNames, otherNames;
  for (const Tensor &tensor : manifest.tensors) {
    SW_TRY(verifyTensor(tensor, ranks));
    if (!tensor.stages.empty() && tensor.stageAxis != manifest.stageAxis)
      return error("'{}' is on stages that the program lacks", tensor.name);
    auto &taken = tensor.role == Role::Result ? resultNames : otherNames;
    for (const std::string &name : tensor.allNames())
      if (!taken.insert(name).second)
        return error("two tensors are named '{}'", name);
  }
  return {};
}

Status verifyKernels(const Bundle &bundle) {
  const Manifest &manifest = bundle.manifest;
  for (const auto &[name, contents] : bundle.files)
    SW_TRY(verifyFileName(name));
  for (const Module &module : manifest.modules) {
    if (!module.source.empty() && !bundle.files.contains(module.source))
      return error("the bundle has no '{}'", module.source);
    for (const Binary &binary : module.binaries)
      if (!bundle.files.contains(binary.file))
        return error("the bundle has no '{}'", binary.file);
  }
  for (const Kernel &kernel : manifest.kernels) {
    if (kernel.convolution && manifest.target == Target::Cpu)
      SW_TRY(countBufferBytes(*kernel.convolution).status());
    else if (kernel.groupedProduct && manifest.target == Target::Cpu)
      SW_TRY(countBufferBytes(*kernel.groupedProduct).status());
    else if (!isIndex(kernel.module, manifest.modules))
      return error("kernel '{}' is in no module", kernel.symbol);
    if (kernel.workItems < 0 || kernel.workItems > kMaxBytes ||
        kernel.grain < 1 || kernel.sharedBytes < 0 ||
        std::ranges::min(kernel.grid) < 0 || std::ranges::min(kernel.block) < 1)
      return error("kernel '{}' has an impossible size", kernel.symbol);
  }
  return {};
}

Status verifyStages(const Bundle &bundle) {
  const Manifest &manifest = bundle.manifest;
  const AxisRef &axis = manifest.stageAxis;
  SW_TRY(strideSpans({axis}, rankCount(manifest.mesh)).status());
  if (axis.size != std::ssize(manifest.stages) || !manifest.schedule.empty())
    return error("axis \"{}\" needs {} stages, and no schedule beside theirs",
                 axis.name, axis.size);
  for (int64_t stage = 0; stage < axis.size; ++stage)
    SW_TRY(ScheduleVerifier(bundle, stage * axis.stride)
               .run()
               .within(text("stage {}", stage)));
  return playStages(manifest).status();
}

} // namespace

Status verifyFileName(const std::string &path) {
  std::string enclosed = "/" + path + "/";
  for (std::string_view forbidden : {"//", "/./", "/../"})
    if (enclosed.find(forbidden) != std::string::npos ||
        path.find('\0') != std::string::npos)
      return error("'{}' is not the name of a file inside the folder", path);
  return {};
}

Status verifyBundle(const Bundle &bundle) {
  const Manifest &manifest = bundle.manifest;
  constexpr int64_t kMaxEvents = int64_t{1} << 20;
  if (manifest.eventCount < 0 || manifest.eventCount > kMaxEvents)
    return error("a schedule cannot have {} events", manifest.eventCount);
  SW_TRY(verifySignature(manifest));
  SW_TRY(verifyKernels(bundle));
  return manifest.stages.empty() ? ScheduleVerifier(bundle, 0).run()
                                 : verifyStages(bundle);
}

} // namespace shardwright::runtime
