#include "shardwright/runtime/capi/runtime.h"

#include "shardwright/runtime/executor/description.h"
#include "shardwright/runtime/load.h"
#include "shardwright/runtime/storage/checkpoint.h"
#include "shardwright/runtime/storage/weights.h"
#include "shardwright/runtime/support/error.h"
#include "shardwright/runtime/support/saturating.h"
#include "shardwright/runtime/support/spelling.h"
#include "shardwright/runtime/support/version.h"

#include <array>
#include <unistd.h>

using namespace shardwright::runtime;

struct SwProgram {
  std::unique_ptr<Program> program;
  /// One for all programs that share ranks.
  std::shared_ptr<std::mutex> mutex;
  /// A forked process, such as a data loader's worker, has no rank threads.
  pid_t owner = getpid();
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

/// The same, for a function that works on a program.
int call(SwProgram *handle, std::initializer_list<const void *> required,
         const std::function<Status(Program &)> &body) {
  return call(required, [&] {
    if (!handle)
      return error("the program is NULL");
    if (handle->owner != getpid())
      return error("a program cannot be used in a forked process");
    std::scoped_lock lock(*handle->mutex);
    return body(*handle->program);
  });
}

Result<ProgramOptions> parseOptions(const char *json) {
  constexpr std::array<std::string_view, 7> kOptions = {
      "threads", "devices", "timeout",       "processes",
      "graphs",  "trace",   "collective_log"};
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
      value.fail("is not an option" +
                 shardwright::suggestSpelling(key, kOptions));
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

const char *swRuntimeVersion(void) { return shardwright::kVersion; }

const char *swRuntimeError(void) { return lastError.c_str(); }

int swProgramLoad(const char *bundle, const char *options, SwProgram *state,
                  SwProgram **handle) {
  auto load = [&](Program *shared) {
    Result<ProgramOptions> parsed = parseOptions(options);
    SW_TRY(parsed.status().within("the runtime's options"));
    SW_TRY_ASSIGN(std::unique_ptr<Program> loaded,
                  loadProgram(bundle, *parsed, shared));
    *handle =
        new SwProgram{std::move(loaded),
                      state ? state->mutex : std::make_shared<std::mutex>()};
    return Status();
  };
  std::initializer_list<const void *> required = {
      bundle, static_cast<const void *>(handle)};
  return state ? call(state, required,
                      [&](Program &shared) { return load(&shared); })
               : call(required, [&] { return load(nullptr); });
}

int swProgramDestroy(SwProgram *handle) {
  if (!handle || handle->owner != getpid())
    return 0;
  std::unique_ptr<SwProgram> owned(handle);
  return call(handle, {}, [&](Program &program) {
    Status status = program.writeTrace();
    owned->program.reset();
    return status;
  });
}

const char *swProgramDescribe(SwProgram *handle) {
  int failed = call(handle, {}, [&](Program &program) {
    lastText = describe(program).dump();
    return Status();
  });
  return failed ? nullptr : lastText.c_str();
}

int swProgramSetTensor(SwProgram *handle, const char *name,
                       const SwTensor *value) {
  return call(handle, {name, value}, [&](Program &program) {
    SW_TRY_ASSIGN(HostTensor tensor, unwrap(*value));
    return program.setTensor(name, tensor);
  });
}

int swProgramGetTensor(SwProgram *handle, const char *name,
                       const SwTensor *value) {
  return call(handle, {name, value}, [&](Program &program) {
    SW_TRY_ASSIGN(HostTensor tensor, unwrap(*value));
    return program.getTensor(name, tensor);
  });
}

int swProgramGetShard(SwProgram *handle, const char *name, int64_t rank,
                      const SwTensor *value) {
  return call(handle, {name, value}, [&](Program &program) {
    SW_TRY_ASSIGN(HostTensor tensor, unwrap(*value));
    return program.getShard(name, rank, tensor);
  });
}

int swProgramLoadWeights(SwProgram *handle, const char *path) {
  return call(handle, {path},
              [&](Program &program) { return loadWeights(program, path); });
}

int swProgramSaveWeights(SwProgram *handle, const char *path) {
  return call(handle, {path},
              [&](Program &program) { return saveWeights(program, path); });
}

int swProgramRun(SwProgram *handle, const SwTensor *inputs, int64_t inputCount,
                 const SwTensor *results, int64_t resultCount,
                 int localInputs) {
  return call(handle, {}, [&](Program &program) {
    SW_TRY_ASSIGN(auto given, unwrap(inputs, inputCount, /*mayDrop=*/false));
    SW_TRY_ASSIGN(auto wanted, unwrap(results, resultCount, /*mayDrop=*/true));
    return program.run(given, wanted, localInputs != 0);
  });
}

void swProgramInterrupt(SwProgram *handle) {
  if (handle)
    handle->program->interrupt();
}

int swProgramSaveCheckpoint(SwProgram *handle, const char *folder,
                            const char *extra) {
  return call(handle, {folder}, [&](Program &program) {
    Result<Json> value = Json::parse(extra ? extra : "null");
    SW_TRY(value.status().within("the checkpoint's extra value"));
    return saveCheckpoint(program, folder, *value);
  });
}

int swProgramLoadCheckpoint(SwProgram *handle, const char *folder,
                            const char **extra) {
  return call(handle, {folder}, [&](Program &program) {
    SW_TRY_ASSIGN(Json value, loadCheckpoint(program, folder));
    lastText = value.dump();
    if (extra)
      *extra = lastText.c_str();
    return Status();
  });
}

int swJoinCheckpoint(const char *folder, const char *path) {
  return call({folder, path}, [&] { return joinCheckpoint(folder, path); });
}
