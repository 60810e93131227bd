// Each record lists its fields once, in a function `fields`, for both writing
// and reading. `optional` fields are left out when they have the given value.

#include "shardwright/runtime/bundle/manifest_json.h"

#include <algorithm>

namespace shardwright::runtime {
namespace {

//===----------------------------------------------------------------------===//
// The format
//===----------------------------------------------------------------------===//

void fields(auto &io, MeshAxis &axis) {
  io.required("name", axis.name);
  io.required("size", axis.size);
}

void fields(auto &io, AxisRef &axis) {
  io.required("name", axis.name);
  io.required("stride", axis.stride);
  io.required("size", axis.size);
}

void fields(auto &io, Tensor &tensor) {
  io.required("name", tensor.name);
  io.list("aliases", tensor.aliases);
  io.required("role", tensor.role);
  io.required("type", tensor.type);
  io.required("shape", tensor.shape);
  io.list("user_shape", tensor.userShape);
  io.list("user_parts", tensor.userParts);
  io.required("sharding", tensor.sharding);
  if (tensor.role == Role::State)
    io.required("init", tensor.init);
  io.optional("frozen", tensor.frozen, false);
  io.optional("updated", tensor.updated, false);
  io.list("stages", tensor.stages);
  if (!tensor.stages.empty())
    io.required("stage_axis", tensor.stageAxis);
}

void fields(auto &io, GroupedProduct &product) {
  io.optional("outer", product.isOuter, false);
  io.required("operand_type", product.operandType);
  io.required("result_type", product.resultType);
  io.optional("accumulate", product.accumulate, false);
  io.required("rows", product.rows);
  io.required("groups", product.groups);
  io.required("k", product.k);
  io.required("n", product.n);
  io.required("left_stride", product.leftStride);
  io.required("right_stride", product.rightStride);
  io.required("weight_strides", product.weightStrides);
}

void fields(auto &io, Binary &binary) {
  io.required("architecture", binary.architecture);
  io.required("file", binary.file);
}

void fields(auto &io, Module &module) {
  io.optional("source", module.source, {});
  io.required("binaries", module.binaries);
}

void fields(auto &io, Convolution::Dimension &dimension) {
  io.required("size", dimension.size);
  io.required("windows", dimension.windows);
  io.required("taps", dimension.taps);
  io.optional("stride", dimension.stride, 1);
  io.optional("dilation", dimension.dilation, 1);
  io.optional("padding", dimension.padding, 0);
}

void fields(auto &io, Convolution &convolution) {
  io.required("computes", convolution.computes);
  io.required("type", convolution.type);
  io.required("batch", convolution.batch);
  io.optional("groups", convolution.groups, 1);
  io.required("channels", convolution.channels);
  io.required("filters", convolution.filters);
  io.required("dimensions", convolution.dimensions);
}

void fields(auto &io, Kernel &kernel) {
  io.required("symbol", kernel.symbol);
  io.optional("module", kernel.module, 0);
  io.optional("grouped_product", kernel.groupedProduct, std::nullopt);
  io.optional("work_items", kernel.workItems, 1);
  io.optional("grain", kernel.grain, 1);
  io.optional("grid", kernel.grid, {1, 1, 1});
  io.optional("block", kernel.block, {1, 1, 1});
  io.optional("shared_bytes", kernel.sharedBytes, 0);
  io.optional("convolution", kernel.convolution, std::nullopt);
}

void fields(auto &io, Coordinate &coordinate) {
  io.required("stride", coordinate.stride);
  io.required("size", coordinate.size);
}

void fields(auto &io, LoopCounter &counter) {
  io.required("loop", counter.depth);
  io.optional("period", counter.period, 0);
}

void fields(auto &io, OffsetTerm &term) {
  io.required("scalar", term.scalar);
  io.required("bytes", term.bytes);
}

void fields(auto &io, BufferRef &buffer) {
  io.optional("space", buffer.space, Space::Arena);
  if (buffer.space == Space::Tensor)
    io.required("tensor", buffer.tensor);
  io.required("offset", buffer.offset);
  io.list("terms", buffer.terms);
}

void fields(auto &io, Launch &launch) {
  io.required("kernel", launch.kernel);
  io.required("buffers", launch.buffers);
  io.list("scalars", launch.scalars);
  io.optional("flops", launch.flops, 0);
}

void fields(auto &io, MatrixStrides &strides) {
  io.optional("batch", strides.batch, {0, 0});
  io.required("row", strides.row);
  io.required("column", strides.column);
}

void fields(auto &io, MatMul &product) {
  MatMulProblem &problem = product.problem;
  io.required("operand_type", problem.operandType);
  io.required("result_type", problem.resultType);
  io.optional("batch", problem.batch, {1, 1});
  io.required("m", problem.m);
  io.required("n", problem.n);
  io.required("k", problem.k);
  io.optional("alpha", problem.alpha, 1);
  io.optional("accumulate", problem.accumulate, false);
  io.optional("gelu", problem.gelu, false);
  io.optional("gelu_input", problem.geluInput, 0);
  io.optional("tf32", problem.tf32, false);
  io.required("a", product.a);
  io.required("a_strides", problem.a);
  io.required("b", product.b);
  io.required("b_strides", problem.b);
  io.required("c", product.c);
  io.required("c_strides", problem.c);
  io.optional("has_bias", problem.hasBias, false);
  if (problem.hasBias)
    io.required("bias", product.bias);
}

void fields(auto &io, Split &split) {
  io.required("dim", split.dim);
  io.required("size", split.size);
  io.required("position", split.position);
}

void fields(auto &io, CallTensor &tensor) {
  io.required("buffer", tensor.buffer);
  io.required("type", tensor.type);
  io.required("shape", tensor.shape);
  io.list("splits", tensor.splits);
}

void fields(auto &io, CallAttribute &attribute) {
  io.required("name", attribute.name);
  io.required("value", attribute.value);
}

void fields(auto &io, Call &call) {
  io.required("op", call.op);
  io.required("library", call.library);
  io.required("symbol", call.symbol);
  io.list("inputs", call.inputs);
  io.list("outputs", call.outputs);
  io.list("attributes", call.attributes);
}

void fields(auto &io, Collective &collective) {
  Exchange &exchange = collective.exchange;
  io.required("kind", exchange.kind);
  io.optional("reduction", exchange.reduction, Reduction::Sum);
  io.required("type", exchange.type);
  io.required("count", exchange.count);
  io.required("group", exchange.group);
  io.list("source_group", exchange.sourceGroup);
  io.list("sources", exchange.sources);
  io.required("input", collective.input);
  io.required("output", collective.output);
  io.optional("event", collective.event, std::nullopt);
  io.optional("location", exchange.location, {});
}

void fields(auto &io, RaggedAllToAll &exchange) {
  io.required("group", exchange.group);
  io.required("type", exchange.type);
  io.required("width", exchange.width);
  io.required("input_rows", exchange.inputRows);
  io.required("output_rows", exchange.outputRows);
  io.required("runs", exchange.runs);
  io.optional("back", exchange.back, false);
  io.optional("known", exchange.known, false);
  io.required("input", exchange.input);
  io.required("output", exchange.output);
  io.required("sent", exchange.sent);
  io.required("received", exchange.received);
  io.optional("event", exchange.event, std::nullopt);
  io.optional("location", exchange.location, {});
}

void fields(auto &io, Wait &wait) { io.required("event", wait.event); }

void fields(auto &io, Copy &copy) {
  io.required("source", copy.source);
  io.required("target", copy.target);
  io.required("bytes", copy.bytes);
  io.optional("guarded", copy.guarded, false);
}

void fields(auto &io, Guard &guard) {
  io.optional("on_device", guard.onDevice, false);
}

void fields(auto &io, Branch &branch) {
  io.required("condition", branch.condition);
  io.list("then", branch.thenSteps);
  io.list("else", branch.elseSteps);
}

void fields(auto &io, Loop &loop) {
  io.required("begin", loop.begin);
  io.required("end", loop.end);
  io.optional("step", loop.step, 1);
  io.required("body", loop.body);
}

void fields(auto &io, Message &message) {
  Exchange &exchange = message.exchange;
  io.required("kind", exchange.kind);
  io.required("peer", exchange.peer);
  io.required("type", exchange.type);
  io.required("count", exchange.count);
  io.required("group", exchange.group);
  io.required("buffer", message.buffer);
  io.optional("location", exchange.location, {});
}

void fields(auto &io, Transfer &transfer) {
  io.required("messages", transfer.messages);
  io.optional("event", transfer.event, std::nullopt);
}

void fields(auto &io, Pipeline::Pass &pass) {
  io.list("receives", pass.receives);
  io.list("steps", pass.steps);
  io.list("sends", pass.sends);
}

void fields(auto &io, Pipeline &pipeline) {
  io.required("microbatches", pipeline.microbatches);
  io.required("lead", pipeline.lead);
  io.required("forward", pipeline.forward);
  io.required("backward", pipeline.backward);
  io.optional("overlaps", pipeline.overlaps, false);
  io.list("deferred", pipeline.deferred.steps);
  io.optional("lag", pipeline.lag, 0);
}

/// In the order of Step::action.
constexpr std::array<std::string_view, 12> kStepNames = {
    "launch", "matmul", "call", "collective", "wait",     "copy",
    "guard",  "branch", "loop", "transfer",   "pipeline", "ragged_all_to_all"};

void fields(auto &io, Step &step) {
  io.alternative("do", kStepNames, step.action);
  std::visit([&](auto &action) { fields(io, action); }, step.action);
}

void fields(auto &io, Stage &stage) {
  io.required("arena_bytes", stage.arenaBytes);
  io.required("schedule", stage.schedule);
}

void fields(auto &io, Manifest &manifest) {
  io.required("target", manifest.target);
  io.list("cpu_features", manifest.cpuFeatures);
  io.required("mesh", manifest.mesh);
  io.required("tensors", manifest.tensors);
  io.required("arena_bytes", manifest.arenaBytes);
  io.list("modules", manifest.modules);
  io.list("kernels", manifest.kernels);
  io.list("checks", manifest.checks);
  io.optional("event_count", manifest.eventCount, 0);
  io.required("schedule", manifest.schedule);
  io.list("stages", manifest.stages);
  if (!manifest.stages.empty())
    io.required("stage_axis", manifest.stageAxis);
}

std::string_view toString(Space space) {
  constexpr std::array kNames = {"arena", "tensor", "constants", "status"};
  return kNames[static_cast<size_t>(space)];
}

constexpr auto lastOf(ElementType) { return ElementType::F64; }
constexpr auto lastOf(Convolution::Computes) {
  return Convolution::Computes::Features;
}
constexpr auto lastOf(Role) { return Role::Result; }
constexpr auto lastOf(Target) { return Target::Cuda; }
constexpr auto lastOf(Space) { return Space::StatusWord; }
constexpr auto lastOf(CollectiveKind) { return CollectiveKind::Recv; }
constexpr auto lastOf(Reduction) { return Reduction::Min; }

//===----------------------------------------------------------------------===//
// Writing
//===----------------------------------------------------------------------===//

template <typename T>
Json write(const T &value);

struct RecordWriter {
  Json record = Json::object();

  void required(const char *key, const auto &value) {
    record.set(key, write(value));
  }

  template <typename T>
  void optional(const char *key, const T &value,
                const std::type_identity_t<T> &usual) {
    if (value != usual)
      required(key, value);
  }

  void list(const char *key, const auto &values) {
    if (!values.empty())
      required(key, values);
  }

  void alternative(const char *key, const auto &names, const auto &variant) {
    record.set(key, names[variant.index()]);
  }
};

template <typename T>
Json write(const T &value) {
  if constexpr (std::is_enum_v<T>) {
    return toString(value);
  } else if constexpr (std::is_arithmetic_v<T> ||
                       std::is_same_v<T, std::string>) {
    return value;
  } else if constexpr (requires { value.begin(); }) {
    Json list = Json::array();
    for (const auto &element : value)
      list.push(write(element));
    return list;
  } else if constexpr (requires { value.index(); }) {
    return std::visit([](const auto &held) { return write(held); }, value);
  } else if constexpr (requires { value.has_value(); }) {
    return value ? write(*value) : Json();
  } else {
    RecordWriter writer;
    fields(writer, const_cast<T &>(value));
    return std::move(writer.record);
  }
}

//===----------------------------------------------------------------------===//
// Reading
//===----------------------------------------------------------------------===//

template <typename T>
void read(const JsonReader &reader, T &value);

struct RecordReader {
  const JsonReader &record;

  void required(const char *key, auto &value) { read(record[key], value); }

  template <typename T>
  void optional(const char *key, T &value,
                const std::type_identity_t<T> &usual) {
    value = usual;
    if (record.has(key))
      required(key, value);
  }

  void list(const char *key, auto &values) { optional(key, values, {}); }

  template <typename... Cases>
  void alternative(const char *key, const auto &names,
                   std::variant<Cases...> &variant) {
    auto name = std::ranges::find(names, record[key].string());
    if (name == names.end())
      return record[key].fail("has an unknown value");
    const std::array<std::variant<Cases...>, sizeof...(Cases)> cases = {
        Cases()...};
    variant = cases[name - names.begin()];
  }
};

template <typename T>
void readEnum(const JsonReader &reader, T &value) {
  std::string name = reader.string();
  for (int i = 0; i <= static_cast<int>(lastOf(value)); ++i) {
    value = static_cast<T>(i);
    if (toString(value) == name)
      return;
  }
  reader.fail("has the unknown value \"" + name + "\"");
}

void readVariant(const JsonReader &reader, Scalar &scalar) {
  if (reader.isInteger())
    scalar = reader.integer();
  else if (reader.has("loop"))
    read(reader, scalar.emplace<LoopCounter>());
  else
    read(reader, scalar.emplace<Coordinate>());
}

void readVariant(const JsonReader &reader,
                 std::variant<int64_t, double> &number) {
  if (reader.isInteger())
    number = reader.integer();
  else
    number = reader.number();
}

template <typename T>
void read(const JsonReader &reader, T &value) {
  if constexpr (std::is_enum_v<T>) {
    readEnum(reader, value);
  } else if constexpr (std::is_same_v<T, bool>) {
    value = reader.boolean();
  } else if constexpr (std::is_integral_v<T>) {
    value = reader.integer();
  } else if constexpr (std::is_floating_point_v<T>) {
    value = static_cast<T>(reader.number());
  } else if constexpr (std::is_same_v<T, std::string>) {
    value = reader.string();
  } else if constexpr (requires { value.begin(); }) {
    std::vector<JsonReader> elements = reader.elements();
    if constexpr (requires { value.resize(0); })
      value.resize(elements.size());
    if (value.size() != elements.size())
      return reader.fail("has the wrong length");
    for (size_t i = 0; i < elements.size(); ++i)
      read(elements[i], value[i]);
  } else if constexpr (requires { value.index(); }) {
    readVariant(reader, value);
  } else if constexpr (requires { value.has_value(); }) {
    read(reader, value.emplace());
  } else {
    RecordReader record{reader};
    fields(record, value);
  }
}

} // namespace

Json toJson(const Manifest &manifest) { return write(manifest); }
Json toJson(const Tensor &tensor) { return write(tensor); }

Manifest readManifest(const JsonReader &reader) {
  Manifest manifest;
  read(reader, manifest);
  return manifest;
}

Tensor readTensor(const JsonReader &reader) {
  Tensor tensor;
  read(reader, tensor);
  return tensor;
}

} // namespace shardwright::runtime
