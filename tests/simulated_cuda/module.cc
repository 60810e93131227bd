#include "shardwright/tests/simulated_cuda/module.h"

#include <dlfcn.h>
#include <fmt/ranges.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <fstream>
#include <regex>
#include <sstream>

namespace shardwright::simulator {
namespace {

namespace fs = std::filesystem;

constexpr const char *kDeviceHeader =
#include "shardwright/tests/simulated_cuda/device_header.inc"
    ;

constexpr const char *kCompileCommand[] = {
    SIMULATOR_HOST_COMPILER,
    "-std=c++17",
    "-O0",
    "-w",
    "-shared",
    "-fPIC",
    "-fuse-ld=lld",
    "-fvisibility=hidden",
    "-fno-exceptions",
    "-fno-strict-aliasing",
    "-fsanitize=thread,alignment,array-bounds,signed-integer-overflow",
    "-fsanitize=integer-divide-by-zero",
    "-fno-sanitize-link-runtime",
    "-fno-sanitize-thread-func-entry-exit",
    "-mllvm=-tsan-instrument-read-before-write"};

/// The source as the host compiler takes it, and its kernels' thread limits.
struct Translation {
  std::string text;
  std::map<std::string, unsigned> kernels;
};

/// An `asm` statement as a call, with its operands in the instruction's order.
std::string translateInstruction(const std::string &statement) {
  static const std::regex parts(R"re(\(\s*"([\w.]+)([^:]*)(:.*)\);)re");
  static const std::regex operand(R"re("[=+]?\w"(\([^":]*\)))re");
  static const std::regex use(R"((%?)(\d+))");
  // An empty one only tells the compiler what not to move.
  if (statement.find("(\"\" :") != std::string::npos)
    return ";";
  std::smatch match;
  if (!std::regex_search(statement, match, parts))
    return statement;
  std::string name = match[1], uses = match[2], lists = match[3];
  std::ranges::replace(name, '.', '_');

  std::vector<std::string> operands, arguments;
  for (std::sregex_iterator at(lists.begin(), lists.end(), operand), end;
       at != end; ++at)
    operands.push_back((*at)[1]);
  for (std::sregex_iterator at(uses.begin(), uses.end(), use), end; at != end;
       ++at)
    arguments.push_back(at->length(1) > 0 ? operands.at(std::stoi((*at)[2]))
                                          : at->str(2));
  return fmt::format("ptx_{}({});", name, fmt::join(arguments, ", "));
}

Translation translate(const std::string &source) {
  static const std::regex kernel(
      R"(__global__ void (?:__launch_bounds__\((\d+)[^)]*\) )?(\w+)\()");
  static const std::regex dynamicShared(
      R"(extern __shared__ (?:__align__\(1024\) )?(\w+) (\w+)\[\];)");

  Translation result{fmt::format("{}\n#line 1\n", kDeviceHeader)};
  std::istringstream lines(source);
  for (std::string line; std::getline(lines, line);) {
    std::smatch match;
    if (line.find("__global__") != std::string::npos &&
        std::regex_search(line, match, kernel))
      result.kernels[match[2]] = match[1].matched ? std::stoi(match[1]) : 1024;
    if (line.starts_with("extern __shared__"))
      line =
          std::regex_replace(line, dynamicShared, "SIM_DYNAMIC_SHARED($1, $2)");
    if (line.find(" asm(") != std::string::npos ||
        line.find(" asm volatile(") != std::string::npos) {
      // Faults name lines, so the statement must take as many as before.
      std::string breaks;
      for (std::string next; !line.ends_with(");") && std::getline(lines, next);
           breaks += '\n')
        line += next;
      line = translateInstruction(line).append(breaks);
    }
    result.text += line + "\n";
  }
  for (auto &[name, maxThreads] : result.kernels)
    result.text += fmt::format("SIM_KERNEL({})\n", name);
  return result;
}

fs::path cacheFolder() {
  if (const char *folder = std::getenv("TEST_TMPDIR"))
    return fs::path(folder) / "simulated_cuda";
  if (const char *folder = std::getenv("XDG_CACHE_HOME"))
    return fs::path(folder) / "shardwright/simulated_cuda";
  if (const char *folder = std::getenv("HOME"))
    return fs::path(folder) / ".cache/shardwright/simulated_cuda";
  fail(CUDA_ERROR_INVALID_VALUE, "set HOME or XDG_CACHE_HOME for the cache");
}

fs::path compileForHost(const std::string &text) {
  std::vector<const char *> command(std::begin(kCompileCommand),
                                    std::end(kCompileCommand));
  std::string key = text;
  for (const char *word : command)
    key += word;
  fs::path library =
      cacheFolder() / fmt::format("{:016x}.so", std::hash<std::string>()(key));
  if (fs::exists(library))
    return library;

  fs::create_directories(library.parent_path());
  std::string output = fmt::format("{}.{}", library.string(), getpid());
  std::string input = output + ".cc";
  std::ofstream(input) << text;
  command.insert(command.end(), {input.c_str(), "-o", output.c_str(), nullptr});
  pid_t child = 0;
  int status = 0;
  if (posix_spawn(&child, command[0], nullptr, nullptr,
                  const_cast<char **>(command.data()), environ) != 0 ||
      waitpid(child, &status, 0) != child || status != 0)
    fail(CUDA_ERROR_INVALID_IMAGE, "{} does not compile for the host", input);
  fs::remove(input);
  fs::rename(output, library);
  return library;
}

/// A cubin runs on later minor revisions of its architecture; PTX on anything
/// later; one with the architecture's own instructions on nothing else.
bool runsOn(bool isPtx, const std::string &architecture, int capability) {
  int number = std::stoi(architecture);
  if (architecture.ends_with('a'))
    return number == capability;
  return number <= capability && (isPtx || number / 10 == capability / 10);
}

} // namespace

std::string makeImage(bool isPtx, std::string_view architecture,
                      const std::string &source) {
  return fmt::format("simulated {} {}\n{}", isPtx ? "ptx" : "cubin",
                     architecture, source);
}

Module::Module(Context &context, const char *image) {
  std::istringstream header(image);
  std::string magic;
  std::string kind;
  std::string architecture;
  if (!(header >> magic >> kind >> architecture) || magic != "simulated")
    fail(CUDA_ERROR_INVALID_IMAGE,
         "the image was not compiled by the simulated NVRTC");
  if (!runsOn(kind == "ptx", architecture, computeCapability()))
    fail(CUDA_ERROR_NO_BINARY_FOR_GPU, "a {} for sm_{} is loaded on sm_{}",
         kind, architecture, computeCapability());
  if (architecture != "90a" && std::strstr(image, "\"wgmma."))
    fail(CUDA_ERROR_INVALID_IMAGE, "wgmma needs sm_90a");

  Translation translation = translate(std::strchr(image, '\n') + 1);
  void *library = dlopen(compileForHost(translation.text).c_str(), RTLD_NOW);
  if (!library)
    fail(CUDA_ERROR_INVALID_IMAGE, "{}", dlerror());
  auto *module = static_cast<ModuleEntry *>(dlsym(library, "simulatorModule"));
  bool skipsRows = std::strstr(image, "may stay unwritten.") != nullptr;
  for (auto &[name, maxThreads] : translation.kernels) {
    auto *entry = static_cast<const KernelEntry *>(
        dlsym(library, ("simulator_" + name).c_str()));
    functions[name] = {name, &context, entry, module, maxThreads, skipsRows};
  }
}

Function &Module::function(const std::string &name) {
  auto found = functions.find(name);
  if (found == functions.end())
    fail(CUDA_ERROR_NOT_FOUND, "the module has no kernel '{}'", name);
  return found->second;
}

} // namespace shardwright::simulator
