#include "shardwright/passes/pipelines/machine.h"

#include "shardwright/rules/text.h"

#include "mlir/IR/Diagnostics.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FileUtilities.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/Program.h"
#include "llvm/Support/Threading.h"
#include "llvm/Support/xxhash.h"
#include "llvm/TargetParser/Host.h"

#include <dlfcn.h>
#include <mutex>
#include <unistd.h>

using namespace mlir;
namespace fs = llvm::sys::fs;
namespace path = llvm::sys::path;

namespace shardwright {
namespace {

/// Part of the cache's key. Raise it when `spmd-run --measure` changes.
constexpr int kMethod = 2;
constexpr unsigned kTimeoutSeconds = 30;
constexpr Machine::Rates kTypical = {80e9, 80e9, 10e9, 30e9};

/// Empty if the file cannot be read.
std::string readText(const Twine &file) {
  auto buffer = llvm::MemoryBuffer::getFileAsStream(file);
  return buffer ? (*buffer)->getBuffer().str() : "";
}

double countPhysicalBytes() {
  return static_cast<double>(sysconf(_SC_PHYS_PAGES)) *
         static_cast<double>(sysconf(_SC_PAGESIZE));
}

/// A container may allow less than the machine has.
double countUsableBytes() {
  double limit = 0;
  if (StringRef(readText("/sys/fs/cgroup/memory.max"))
          .trim()
          .getAsDouble(limit))
    return countPhysicalBytes();
  return std::min(limit, countPhysicalBytes());
}

int64_t countPoolThreads(int64_t cores) {
  std::string given =
      llvm::sys::Process::GetEnv("OMP_NUM_THREADS").value_or("");
  int64_t threads = 0;
  bool isBad = StringRef(given).split(',').first.getAsInteger(10, threads);
  return isBad || threads < 1 ? cores : threads;
}

/// Leaves `machine` with some of the figures if `text` is damaged.
bool parseRates(StringRef text, Machine &machine) {
  std::optional<llvm::json::Value> root =
      llvm::expectedToOptional(llvm::json::parse(text));
  auto read = [](const llvm::json::Object *map, StringRef key, double &value) {
    value = map ? map->getNumber(key).value_or(0) : 0;
    return value > 1e3 && value < 1e30;
  };
  const llvm::json::Object *top = root ? root->getAsObject() : nullptr;
  auto readRates = [&](StringRef key, Machine::Rates &rates) {
    const llvm::json::Object *map = top->getObject(key);
    return read(map, "f32_flops", rates.f32Flops) &&
           read(map, "bf16_flops", rates.bf16Flops) &&
           read(map, "memory_bandwidth", rates.memoryBandwidth) &&
           read(map, "cache_bandwidth", rates.cacheBandwidth);
  };
  return read(top, "cache_bytes", machine.cacheBytes) &&
         readRates("alone", machine.alone) &&
         readRates("together", machine.together);
}

/// Machines may share a home folder. Empty if there is none.
std::string findCacheFile(int64_t cores) {
  SmallString<128> file(
      llvm::sys::Process::GetEnv("XDG_CACHE_HOME").value_or(""));
  if (file.empty() && path::home_directory(file))
    path::append(file, ".cache");
  if (!path::is_absolute(file))
    return "";
  std::string processors = readText("/proc/cpuinfo");
  StringRef model =
      StringRef(processors).split("model name").second.split('\n').first;
  std::string key =
      llvm::formatv("{0} {1} {2} {3} {4}", kMethod, llvm::sys::getHostCPUName(),
                    model, cores, std::llround(countPhysicalBytes() / 0x1p30));
  path::append(file, "shardwright", "hardware",
               llvm::utohexstr(llvm::xxh3_64bits(key), /*LowerCase=*/true) +
                   ".cpu.json");
  return file.str().str();
}

/// Beside this library or program, where it is installed or where it is built.
llvm::ErrorOr<std::string> findRunner() {
  void *address = reinterpret_cast<void *>(&describeMachine);
  Dl_info own;
  for (const std::string &file :
       {std::string(dladdr(address, &own) ? own.dli_fname : ""),
        fs::getMainExecutable("", address)}) {
    std::string folder = path::parent_path(file).str();
    if (folder.empty())
      continue;
    if (auto found = llvm::sys::findProgramByName(
            "spmd-run", {folder + "/../bin", folder + "/../../runtime/tools"}))
      return found;
  }
  return llvm::sys::findProgramByName("spmd-run");
}

/// What the measurement printed, or else why there is none.
std::string measure() {
  llvm::ErrorOr<std::string> runner = findRunner();
  if (!runner)
    return "spmd-run is neither beside the compiler nor on PATH";
  SmallString<128> output;
  if (std::error_code error =
          fs::createTemporaryFile("shardwright", "json", output))
    return "no temporary file: " + error.message();
  llvm::FileRemover remover(output);
  std::string problem;
  int status = llvm::sys::ExecuteAndWait(
      *runner, {*runner, "--measure"}, std::nullopt,
      {StringRef(), output.str(), output.str()}, kTimeoutSeconds, 0, &problem);
  // Libraries may print lines of their own, as oneDNN does if it is verbose.
  std::string text = readText(output);
  size_t start = text.rfind("{\n");
  return status == 0 && start != std::string::npos ? text.substr(start)
                                                   : problem + text;
}

/// Processes that start together take turns, so that one measures, undisturbed,
/// and all get its rates. A folder that takes no file only costs that.
std::string measureOnce(const std::string &file) {
  int lock = -1;
  if (!file.empty() && !fs::create_directories(path::parent_path(file)) &&
      !fs::openFileForWrite(file + ".lock", lock, fs::CD_OpenAlways))
    std::ignore = fs::tryLockFile(lock, std::chrono::seconds(kTimeoutSeconds));
  auto unlock = llvm::make_scope_exit([&] {
    if (lock >= 0)
      close(lock);
  });
  Machine parsed;
  if (std::string stored = readText(file); parseRates(stored, parsed))
    return stored;
  static const std::string kMeasured = measure();
  if (lock >= 0 && parseRates(kMeasured, parsed))
    llvm::consumeError(llvm::writeToOutput(file, [](raw_ostream &os) {
      os << kMeasured;
      return llvm::Error::success();
    }));
  return kMeasured;
}

} // namespace

Machine describeMachine(MLIRContext *context) {
  Machine machine{.cores = llvm::hardware_concurrency().compute_thread_count(),
                  .memoryBytes = countUsableBytes()};
  machine.poolThreads = countPoolThreads(machine.cores);
  std::string file = findCacheFile(machine.cores), text = readText(file);
  if (!parseRates(text, machine)) {
    // A file's lock does not hold back the threads of its own process.
    static std::mutex mutex;
    std::scoped_lock lock(mutex);
    text = measureOnce(file);
  }
  InputObserver::notify(file, text);
  if (parseRates(text, machine))
    return machine;
  emitWarning(UnknownLoc::get(context))
      << "cannot measure this CPU, so the estimate takes a typical server's "
         "rates: "
      << StringRef(text).trim();
  machine.alone = machine.together = kTypical;
  machine.cacheBytes = 16e6;
  return machine;
}

} // namespace shardwright
