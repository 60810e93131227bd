#include "shardwright/runtime/capi/runtime.h"

#include "shardwright/runtime/executor/description.h"
#include "shardwright/runtime/load.h"
#include "shardwright/runtime/storage/checkpoint.h"
#include "shardwright/runtime/storage/weights.h"
#include "shardwright/runtime/support/error.h"
#include "shardwright/runtime/support/saturating.h"

using namespace shardwright::runtime;

struct SwProgram {
  std::unique_ptr<Program> program;
};

namespace {

thread_local std::string lastError, lastText;

/// Runs the body of an API function, whose pointers `required` may not be null.
/// No exception of the standard library may cross into C.
int call(std::initializer_list<const void *> required,
         const std::function<Status()> &body) {
  Status status;
  for (const void *pointer : required)
    if (!pointer)
      status = error("a required argument is NULL");
  try {
    if (status.ok())
      status = body();
  } catch (const std::bad_alloc &) {
    status = error("out of host memory");
  } catch (const std::exception &exception) {
    status = Status::failure(exception.what());
  }
  if (!status.ok())
    lastError = status.message();
  return status.ok() ? 0 : 1;
}

Result<ProgramOptions> parseOptions(const char *json) {
  ProgramOptions options;
  SW_TRY_ASSIGN(Json root, Json::parse(json ? json : "{}"));
  Status status;
  for (const auto &[key, value] : JsonReader(root, status).members()) {
    if (key == "threads")
      options.ranks.threadsPerRank = value.integer();
    else if (key == "devices")
      options.ranks.devices = value.integers();
    else if (key == "timeout")
      options.ranks.timeoutSeconds = value.number();
    else if (key == "processes")
      options.processes = value.boolean();
    else if (key == "graphs")
      options.useGraphs = value.boolean();
    else if (key == "trace")
      options.tracePath = value.string();
    else if (key == "collective_log")
      options.collectiveLogPath = value.string();
    else
      value.fail("is not an option");
  }
  SW_TRY(status);
  return options;
}

Result<HostTensor> unwrap(const SwTensor &tensor) {
  std::optional<ElementType> type =
      parseElementType(tensor.type ? tensor.type : "");
  if (!type)
    return error("\"{}\" is not an element type",
                 tensor.type ? tensor.type : "");
  if (tensor.rank < 0 || (tensor.rank > 0 && !tensor.shape))
    return error("a tensor has no shape");
  Shape shape(tensor.shape, tensor.shape + tensor.rank);
  if (!isPlausibleShape(shape))
    return error("a tensor cannot have the shape {}", toString(shape));
  if (!tensor.data && elementCount(shape) > 0)
    return error("a tensor's data is NULL");
  return HostTensor::whole(*type, shape, tensor.data);
}

Result<std::vector<HostTensor>> unwrap(const SwTensor *tensors, int64_t count,
                                       bool mayDrop) {
  if (count < 0 || (count > 0 && !tensors))
    return error("a list of tensors is NULL, or has a negative length");
  std::vector<HostTensor> list(count);
  for (int64_t i = 0; i < count; ++i) {
    if (mayDrop && !tensors[i].data)
      continue;
    SW_TRY_ASSIGN(list[i], unwrap(tensors[i]));
  }
  return list;
}

} // namespace

const char *swRuntimeError(void) { return lastError.c_str(); }

int swProgramLoad(const char *bundle, const char *options, SwProgram *state,
                  SwProgram **program) {
  return call({bundle, static_cast<const void *>(program)}, [&] {
    Result<ProgramOptions> parsed = parseOptions(options);
    SW_TRY(parsed.status().within("the runtime's options"));
    SW_TRY_ASSIGN(
        std::unique_ptr<Program> loaded,
        loadProgram(bundle, *parsed, state ? state->program.get() : nullptr));
    *program = new SwProgram{std::move(loaded)};
    return Status();
  });
}

int swProgramDestroy(SwProgram *program) {
  std::unique_ptr<SwProgram> owned(program);
  return call({},
              [&] { return owned ? owned->program->writeTrace() : Status(); });
}

const char *swProgramDescribe(SwProgram *program) {
  int failed = call({program}, [&] {
    lastText = describe(*program->program).dump();
    return Status();
  });
  return failed ? nullptr : lastText.c_str();
}

int swProgramSetTensor(SwProgram *program, const char *name,
                       const SwTensor *value) {
  return call({program, name, value}, [&] {
    SW_TRY_ASSIGN(HostTensor tensor, unwrap(*value));
    return program->program->setTensor(name, tensor);
  });
}

int swProgramGetTensor(SwProgram *program, const char *name,
                       const SwTensor *value) {
  return call({program, name, value}, [&] {
    SW_TRY_ASSIGN(HostTensor tensor, unwrap(*value));
    return program->program->getTensor(name, tensor);
  });
}

int swProgramGetShard(SwProgram *program, const char *name, int64_t rank,
                      const SwTensor *value) {
  return call({program, name, value}, [&] {
    SW_TRY_ASSIGN(HostTensor tensor, unwrap(*value));
    return program->program->getShard(name, rank, tensor);
  });
}

int swProgramLoadWeights(SwProgram *program, const char *path) {
  return call({program, path},
              [&] { return loadWeights(*program->program, path); });
}

int swProgramSaveWeights(SwProgram *program, const char *path) {
  return call({program, path},
              [&] { return saveWeights(*program->program, path); });
}

int swProgramRun(SwProgram *program, const SwTensor *inputs, int64_t inputCount,
                 const SwTensor *results, int64_t resultCount,
                 int localInputs) {
  return call({program}, [&] {
    SW_TRY_ASSIGN(auto given, unwrap(inputs, inputCount, /*mayDrop=*/false));
    SW_TRY_ASSIGN(auto wanted, unwrap(results, resultCount, /*mayDrop=*/true));
    return program->program->run(given, wanted, localInputs != 0);
  });
}

void swProgramInterrupt(SwProgram *program) {
  if (program)
    program->program->interrupt();
}

int swProgramSaveCheckpoint(SwProgram *program, const char *folder,
                            const char *extra) {
  return call({program, folder}, [&] {
    Result<Json> value = Json::parse(extra ? extra : "null");
    SW_TRY(value.status().within("the checkpoint's extra value"));
    return saveCheckpoint(*program->program, folder, *value);
  });
}

int swProgramLoadCheckpoint(SwProgram *program, const char *folder,
                            const char **extra) {
  return call({program, folder}, [&] {
    SW_TRY_ASSIGN(Json value, loadCheckpoint(*program->program, folder));
    lastText = value.dump();
    if (extra)
      *extra = lastText.c_str();
    return Status();
  });
}

int swJoinCheckpoint(const char *folder, const char *path) {
  return call({folder, path}, [&] { return joinCheckpoint(folder, path); });
}
