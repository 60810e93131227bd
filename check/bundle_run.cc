#include "shardwright/check/bundle_run.h"

#include "shardwright/check/interpreter/interpreter.h"
#include "shardwright/check/interpreter/ranks.h"
#include "shardwright/dialects/spmd/signature.h"
#include "shardwright/passes/codegen/bundle/bundle.h"
#include "shardwright/passes/common/tensors.h"
#include "shardwright/passes/pipelines/flow.h"
#include "shardwright/runtime/bundle/bundle.h"
#include "shardwright/runtime/capi/runtime.h"
#include "shardwright/runtime/tensors/convert.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"

using namespace mlir;
using namespace shardwright::interpreter;
using shardwright::runtime::ElementType;

namespace shardwright::check {
namespace {

/// A whole argument or result, in the bytes that the runtime takes and gives.
class Buffer {
public:
  explicit Buffer(const NamedTensor &tensor)
      : name(tensor.names[0]),
        type(getGlobalType(tensor.type, tensor.attributes)),
        shape(type.getShape()) {
    if (auto userShape = cast_if_present<DenseI64ArrayAttr>(
            getAttribute(tensor, spmd::kUserShapeAttr)))
      shape = Index(userShape.asArrayRef());
    llvm::raw_string_ostream(typeName) << type.getElementType();
    if (typeName == "i1")
      typeName = "bool";
    stored = runtime::parseElementType(typeName).value_or(stored);
    bytes.resize(type.getNumElements() * runtime::byteWidth(stored));
  }

  const std::string &getName() const { return name; }

  SwTensor view() {
    return {typeName.c_str(), std::ssize(shape), shape.data(), bytes.data()};
  }

  void write(const Tensor &value) {
    runtime::convert(getScalarType(), value.elements.data(), stored,
                     bytes.data(), type.getNumElements());
  }

  Tensor read() const {
    Tensor value(type);
    runtime::convert(stored, bytes.data(), getScalarType(),
                     value.elements.data(), type.getNumElements());
    return value;
  }

private:
  ElementType getScalarType() const {
    return runtime::isFloat(stored) ? ElementType::F64 : ElementType::I64;
  }

  std::string name;
  RankedTensorType type;
  Index shape;
  std::string typeName;
  ElementType stored = ElementType::F32;
  std::vector<std::byte> bytes;
};

LogicalResult writeBundle(ModuleOp program, Engine engine,
                          const std::string &path) {
  OwningOpRef<ModuleOp> module = program.clone();
  std::unique_ptr<Target> target =
      createTargetFor(engine, program.getContext());
  runtime::Bundle bundle;
  if (!target || failed(schedule(*module, *target)) ||
      failed(buildBundle(*module, *target, bundle)))
    return failure();
  runtime::Status status = runtime::writeBundle(bundle, path);
  if (!status.ok())
    return emitError(program.getLoc(), status.message());
  return success();
}

/// Returns nothing after a call of the runtime has failed.
std::optional<Outputs> callSteps(SwProgram *loaded, func::FuncOp main,
                                 const Tensors &values, int64_t steps) {
  std::vector<NamedTensor> signature = getTensors(main);
  std::vector<Buffer> inputs, results, updated;
  for (const NamedTensor &tensor : signature) {
    if (auto target = cast_if_present<IntegerAttr>(
            getAttribute(tensor, spmd::kUpdatesAttr))) {
      updated.emplace_back(signature[target.getInt()]);
    } else if (tensor.isResult()) {
      results.emplace_back(tensor);
    } else if (tensor.role == spmd::kInputRole) {
      inputs.emplace_back(tensor).write(values.at(tensor.names[0]));
    } else if (tensor.role != spmd::kStateRole) {
      Buffer buffer(tensor);
      buffer.write(values.at(buffer.getName()));
      SwTensor view = buffer.view();
      if (swProgramSetTensor(loaded, buffer.getName().c_str(), &view))
        return std::nullopt;
    }
  }

  Outputs outputs;
  auto in = llvm::map_to_vector(inputs, std::mem_fn(&Buffer::view));
  auto out = llvm::map_to_vector(results, std::mem_fn(&Buffer::view));
  for (int64_t step = 0; step < steps; ++step) {
    if (swProgramRun(loaded, in.data(), std::ssize(in), out.data(),
                     std::ssize(out), /*localInputs=*/0))
      return std::nullopt;
    for (const Buffer &result : results)
      outputs.emplace_back(getOutputName(result.getName(), step),
                           result.read());
  }
  for (Buffer &buffer : updated) {
    SwTensor view = buffer.view();
    if (swProgramGetTensor(loaded, buffer.getName().c_str(), &view))
      return std::nullopt;
    outputs.emplace_back(buffer.getName(), buffer.read());
  }
  return outputs;
}

} // namespace

std::unique_ptr<Target> createTargetFor(Engine engine, MLIRContext *context) {
  return engine == Engine::Cuda ? createTarget("cuda", "sm_80", context)
                                : createTarget("cpu", "", context);
}

FailureOr<Outputs> runBundle(ModuleOp program, const Tensors &inputs,
                             int64_t steps, Engine engine, ModuleOp staged) {
  SmallString<128> folder;
  if (std::error_code error =
          llvm::sys::fs::createUniqueDirectory("spmd-check", folder))
    return emitError(program.getLoc(), "cannot make a temporary folder: ")
           << error.message();
  SwProgram *loaded = nullptr;
  auto cleanUp = llvm::make_scope_exit([&] {
    if (loaded)
      swProgramDestroy(loaded);
    std::ignore = llvm::sys::fs::remove_directories(folder);
  });

  std::string bundle = (folder + "/bundle").str();
  if (failed(writeBundle(staged ? staged : program, engine, bundle)))
    return failure();
  auto load = [&](const std::string &more) {
    std::string options = R"({"processes": false)" + more + "}";
    return !swProgramLoad(bundle.c_str(), options.c_str(), nullptr, &loaded);
  };
  SmallVector<StringRef> firstGpu(Ranks(program).size(), "0");
  if (load("") || (engine == Engine::Cuda &&
                   load(R"(, "devices": [)" + llvm::join(firstGpu, ",") + "]")))
    if (auto outputs = callSteps(loaded, findMain(program), inputs, steps))
      return std::move(*outputs);
  return emitError(program.getLoc(), swRuntimeError());
}

} // namespace shardwright::check
