#include "shardwright/runtime/load.h"
#include "shardwright/runtime/processes/launcher.h"
#include "shardwright/runtime/storage/checkpoint.h"
#include "shardwright/runtime/storage/weights.h"
#include "shardwright/runtime/support/error.h"
#include "shardwright/runtime/support/version.h"
#include "shardwright/runtime/tools/decoder.h"
#include "shardwright/runtime/tools/generation.h"
#include "shardwright/runtime/tools/measure.h"
#include "shardwright/runtime/tools/output_paths.h"
#include "shardwright/runtime/tools/training.h"

#include <cmath>
#include <cstdio>

using namespace shardwright::runtime;

namespace {

void print(const std::string &message, std::FILE *stream = stdout) {
  std::fputs(message.c_str(), stream);
}

std::string tensorTable(const Program &program) {
  std::string out;
  for (const Tensor &tensor : program.manifest().tensors) {
    out += text("{} {}: {}\n", toString(tensor.role), tensor.name,
                describeLayout(tensor));
    for (const Rank &rank : program.team().ranks()) {
      if (!tensor.isHeldBy(rank.index))
        continue;
      Region shard = Region::ofShard(tensor, rank.index);
      out +=
          text("  rank {} on {}: {} at {}\n", rank.index, rank.device->name(),
               toString(shard.extent), toString(shard.offset));
    }
  }
  return out;
}

Status assign(Program &program, const std::string &name,
              std::variant<int64_t, double> value) {
  SW_TRY_ASSIGN(size_t index, program.findPersistent(name));
  double number =
      std::visit([](auto held) { return static_cast<double>(held); }, value);
  if (isFloat(program.manifest().tensors[index].type))
    return program.setTensor(name,
                             HostTensor::whole(ElementType::F64, {}, &number));
  if (const auto *integer = std::get_if<int64_t>(&value))
    return program.setTensor(name,
                             HostTensor::whole(ElementType::I64, {}, integer));
  // From here on, a double no longer tells all integers apart.
  constexpr double kExactLimit = 0x1p53;
  if (std::trunc(number) != number || std::abs(number) >= kExactLimit)
    return error("'{}' takes an integer below 2^53, or one written in digits",
                 name);
  auto integer = static_cast<int64_t>(number);
  return program.setTensor(name,
                           HostTensor::whole(ElementType::I64, {}, &integer));
}

/// Sets the persistent tensors, and gives the number of steps that they
/// reflect.
Result<int64_t> loadState(Program &program, const RunOptions &options) {
  SW_TRY_ASSIGN(std::optional<int64_t> resumed, resume(program, options));
  if (resumed && program.team().hasFirstRank())
    print(text("resuming after step {}\n", *resumed), stderr);
  if (!resumed && !options.weights.empty())
    SW_TRY(loadWeights(program, options.weights));
  for (const auto &[name, number] : options.assignments)
    SW_TRY(assign(program, name, number).within("--set"));
  return resumed.value_or(0);
}

/// Gives the exit status.
Result<int> execute(Program &program, const RunOptions &options) {
  bool isFirst = program.team().hasFirstRank();
  bool isTraining = options.steps > 0;
  SW_TRY_ASSIGN(Feed feed, Feed::open(program.manifest(), options));
  SW_TRY_ASSIGN(int64_t firstStep, loadState(program, options));
  if (isTraining && firstStep >= options.steps && !options.output.empty())
    return error("all {} steps are done, so there are no results for -o",
                 options.steps);

  Results results(program, isFirst && (!isTraining || !options.output.empty()));
  if (isTraining) {
    if (isFirst && feed.tokensPerStep() > 0)
      print(text("feeding {}\n", feed.summary()), stderr);
    SW_TRY_ASSIGN(int signal,
                  train(program, options, firstStep, feed, results));
    // As a shell reports a process that the signal ended.
    constexpr int kSignalStatus = 128;
    if (signal != 0)
      return kSignalStatus + signal;
  } else {
    SW_TRY(program.run(feed.inputsOf(0), results.targets()));
  }

  if (!options.saveWeights.empty() && (isFirst || !hasWholeWeights(program)))
    SW_TRY(saveWeights(program, options.saveWeights));
  results.crop();
  if (isFirst && !options.output.empty())
    SW_TRY(results.save(options.output));
  else if (isFirst && !isTraining)
    print(results.summary());
  return 0;
}

Result<int> runCommand(std::span<const char *const> arguments) {
  Result<RunOptions> options = parseRunOptions(arguments);
  if (!options.ok()) {
    std::string message = options.status().message();
    return error("{}{} --help", message,
                 message.ends_with('?') ? " See" : "; see");
  }
  if (options->help || options->version) {
    print(options->help
              ? usage()
              : text("spmd-run (Shardwright) {}\n", shardwright::kVersion));
    return 0;
  }
  if (options->measure) {
    SW_TRY_ASSIGN(Json rates, measureCpu());
    print(rates.dump(1) + "\n");
    return 0;
  }
  SW_TRY(checkOutputPaths(*options));
  if (options->join) {
    SW_TRY(joinCheckpoint(options->path, options->output));
    return 0;
  }

  // Otherwise each process would run a one-rank bundle and write the same
  // files.
  SW_TRY(checkLauncher());
  options->program.processes = launchedProcessCount() > 1;
  if (options->generate > 0) {
    SW_TRY(generate(*options));
    return 0;
  }
  if (Decoder::isAt(options->path))
    return error("'{}' is a decoder; give --generate, or name one of the "
                 "bundles in it",
                 options->path);
  SW_TRY_ASSIGN(std::unique_ptr<Program> program,
                loadProgram(options->path, options->program));
  if (options->describe) {
    print(tensorTable(*program));
    return 0;
  }
  Result<int> status = execute(*program, *options);
  Status traced = program->writeTrace();
  SW_TRY(status.status());
  SW_TRY(traced);
  return status;
}

} // namespace

int main(int argc, const char **argv) {
  std::string message;
  try {
    Result<int> status = runCommand({argv + 1, argv + argc});
    if (status.ok() && (std::fflush(stdout) != 0 || std::ferror(stdout)))
      status = systemError("cannot write to the standard output");
    if (status.ok())
      return *status;
    message = status.status().message();
  } catch (const std::bad_alloc &) {
    message = "out of host memory";
  } catch (const std::exception &exception) {
    message = exception.what();
  }
  print(text("spmd-run: error: {}\n", message), stderr);
  return 1;
}
