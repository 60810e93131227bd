#include "shardwright/runtime/tools/options.h"

#include "shardwright/runtime/support/error.h"
#include "shardwright/runtime/support/spelling.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <ranges>

namespace shardwright::runtime {
namespace {

constexpr const char *kOverview = R"(Runs a bundle that spmd-compile wrote.

  spmd-run BUNDLE --weights model.safetensors --inputs in.safetensors -o out.safetensors
  spmd-run BUNDLE --weights model.safetensors --tokens train.bin --steps 1000
  spmd-run DECODER --weights model.safetensors --prompt 464,3290 --generate 20
  spmd-run --join CHECKPOINT -o model.safetensors

The ranks are threads. Under torchrun, mpirun or srun, each process runs one rank.
)";

/// Takes one value of an option, or says what is wrong with it.
using Setter = std::function<Status(const std::string &value)>;

/// Stricter than CLI11's conversions, which read "010" as 8 and accept "nan".
template <typename T>
Status parseNumber(std::string_view value, T &number) {
  auto [stop, code] = std::from_chars(value.begin(), value.end(), number);
  if (code != std::errc() || stop != value.end() || !std::isfinite(number))
    return error("'{}' is not {}", value,
                 std::is_integral_v<T> ? "an integer" : "a number");
  return {};
}

template <typename T>
Status parsePositive(std::string_view value, T &number) {
  SW_TRY(parseNumber(value, number));
  return number > 0 ? Status() : error("it must be above 0");
}

/// If an option is repeated, a list takes every value and any other field keeps
/// the last.
template <typename Field>
Setter store(Field &field) {
  return [&field](const std::string &value) {
    if constexpr (std::is_arithmetic_v<Field>)
      return parsePositive(value, field);
    else if constexpr (std::is_same_v<Field, std::string>)
      field = value;
    else
      field.push_back(value);
    return Status();
  };
}

Status addAssignment(RunOptions &options, const std::string &value) {
  size_t equals = value.rfind('=');
  if (equals == std::string::npos)
    return error("'{}' is not NAME=NUMBER", value);
  std::string name = value.substr(0, equals), digits = value.substr(equals + 1);
  if (int64_t integer = 0; parseNumber(digits, integer).ok()) {
    options.assignments.emplace_back(name, integer);
    return {};
  }
  double number = 0;
  SW_TRY(parseNumber(digits, number));
  options.assignments.emplace_back(name, number);
  return {};
}

Status setDevices(RunOptions &options, const std::string &value) {
  for (auto word : std::views::split(value, ','))
    SW_TRY(parseNumber(std::string_view(word.begin(), word.end()),
                       options.program.ranks.devices.emplace_back()));
  return {};
}

/// Appends token ids, which commas or white space separate.
Status addIds(std::vector<int64_t> &ids, std::string_view value) {
  constexpr std::string_view kSeparators = ", \t\r\n";
  size_t start = value.find_first_not_of(kSeparators);
  if (start == std::string_view::npos)
    return error("it takes token ids, such as 464,3290");
  while (start != std::string_view::npos) {
    size_t end = value.find_first_of(kSeparators, start);
    std::string_view word = value.substr(start, end - start);
    if (!parseNumber(word, ids.emplace_back()).ok() || ids.back() < 0)
      return error("'{}' is not a token id", word);
    start = value.find_first_not_of(kSeparators, end);
  }
  return {};
}

Status setTemperature(RunOptions &options, const std::string &value) {
  SW_TRY(parseNumber(value, options.temperature));
  return options.temperature >= 0 ? Status() : error("it must not be negative");
}

Status setTopP(RunOptions &options, const std::string &value) {
  SW_TRY(parsePositive(value, options.topP));
  return options.topP <= 1 ? Status() : error("it must be at most 1");
}

Status setTokenBytes(RunOptions &options, const std::string &value) {
  SW_TRY(parsePositive(value, options.tokenBytes));
  if (options.tokenBytes > 8 ||
      !std::has_single_bit(static_cast<uint64_t>(options.tokenBytes)))
    return error("it must be 1, 2, 4 or 8");
  return {};
}

void addOption(CLI::App &app, const std::string &name, const char *valueName,
               const char *help, const Setter &set) {
  auto take = [name, set](const CLI::results_t &values) {
    if (values.back().empty())
      throw CLI::ValidationError(name + " takes a value");
    if (Status status = set(values.back()); !status.ok())
      throw CLI::ValidationError(name, status.message());
    return true;
  };
  app.add_option(name, CLI::callback_t(take), help)
      ->option_text(valueName)
      ->trigger_on_parse();
}

/// Tells `app` the options, and where in `options` their values go.
void declareOptions(CLI::App &app, RunOptions &options) {
  // A second path is collected, so that the error can be worded like the
  // others.
  app.allow_extras();
  app.set_help_flag();
  app.add_option("path", options.path)->group("");

  app.option_defaults()->group("Running");
  addOption(app, "--weights", "PATH",
            "a safetensors file, a Hugging Face index, or a folder with either",
            store(options.weights));
  addOption(app, "--inputs", "FILE",
            "a safetensors file with the inputs, by name",
            store(options.inputs));
  addOption(app, "-o", "FILE",
            "write the results of the last call, as safetensors",
            store(options.output));
  addOption(app, "--set", "NAME=NUMBER",
            "set a scalar, such as optimizer.groups.0.lr",
            std::bind_front(addAssignment, std::ref(options)));
  app.add_flag("--describe", options.describe,
               "list the tensors, and each rank's shard of them");

  app.option_defaults()->group("Training");
  addOption(app, "--steps", "N", "call the program until N steps are done",
            store(options.steps));
  addOption(app, "--tokens", "FILE",
            "take batches from a .npy, safetensors, llm.c or raw file of ids",
            store(options.tokens));
  addOption(app, "--token-bytes", "N",
            "the size of a raw file's unsigned tokens (2)",
            std::bind_front(setTokenBytes, std::ref(options)));
  addOption(app, "--token-input", "NAME",
            "an input for the tokens (the first one, and 'labels')",
            store(options.tokenInputs));
  addOption(app, "--target-input", "NAME",
            "an input for the tokens that follow ('targets')",
            store(options.targetInputs));
  addOption(app, "--checkpoint", "FOLDER",
            "save there at the end, and on Ctrl-C or SIGTERM",
            store(options.checkpoint));
  addOption(app, "--save-every", "N", "also save after every N steps",
            store(options.saveEvery));
  app.add_flag("--resume", options.resume,
               "go on from that folder's checkpoint, if it has one");
  addOption(app, "--save-weights", "FILE", "write the whole weights at the end",
            store(options.saveWeights));
  addOption(app, "--log", "FILE",
            "append a JSON line with each step's scalar results",
            store(options.log));

  app.option_defaults()->group("Generating");
  addOption(app, "--generate", "N",
            "continue the prompts by up to N tokens, and print their ids",
            store(options.generate));
  addOption(app, "--prompt", "ID,ID,...", "a prompt; repeat it for a batch",
            [&options](const std::string &value) {
              return addIds(options.prompts.emplace_back(), value);
            });
  addOption(app, "--stop", "ID,ID,...", "tokens that end a sequence",
            std::bind_front(addIds, std::ref(options.stops)));
  addOption(app, "--temperature", "T",
            "sample at this temperature (0, which is greedy)",
            std::bind_front(setTemperature, std::ref(options)));
  addOption(app, "--top-k", "K",
            "sample among the K likeliest (all the decoder's candidates)",
            store(options.topK));
  addOption(app, "--top-p", "P",
            "and among the fewest of those whose probability reaches P (1)",
            std::bind_front(setTopP, std::ref(options)));
  addOption(app, "--seed", "N", "the seed of the draws (0)",
            [&options](const std::string &value) {
              return parseNumber(value, options.seed);
            });

  ProgramOptions &program = options.program;
  app.option_defaults()->group("Devices");
  addOption(app, "--threads", "N",
            "threads for each CPU rank (the cores, divided)",
            store(program.ranks.threadsPerRank));
  addOption(app, "--devices", "I,J,...",
            "the GPU of each rank on this machine (0,1,...)",
            std::bind_front(setDevices, std::ref(options)));
  app.add_flag_callback(
      "--no-graphs", [&program] { program.useGraphs = false; },
      "do not replay CUDA graphs");
  app.add_flag_callback(
      "--graphs", [&program] { program.useGraphs = true; },
      "replay them even with several GPUs in this process");
  addOption(app, "--timeout", "SECONDS",
            "how long a rank waits for the others (600)",
            store(program.ranks.timeoutSeconds));
  addOption(app, "--trace", "FILE", "write a timeline that Perfetto opens",
            store(program.tracePath));
  addOption(app, "--collective-log", "FILE",
            "write a JSON line for each rank's collectives",
            store(program.collectiveLogPath));

  app.option_defaults()->group("Other");
  app.add_flag("--join", options.join,
               "join a checkpoint's weights into one safetensors file");
  app.add_flag("--measure", options.measure,
               "print the rates of this machine's cores, as JSON");
  app.add_flag("-h,--help", options.help, "print this text");
  app.add_flag("--version", options.version, "print the version");
}

Status refuseUnknown(const CLI::App &app, const std::string &word) {
  std::vector<std::string> names;
  for (const CLI::Option *option : app.get_options())
    if (option->nonpositional())
      names.push_back(option->get_name());
  std::string name = word.substr(0, word.find('='));
  return error("unknown option '{}'{}", name, suggestSpelling(name, names));
}

/// Adds `word` to the words for CLI11, unless CLI11 would misread it: it takes
/// `-output` for `-o utput`, keeps the `=` of `-o=FILE`, lets `--log=` take the
/// next word, and lets a flag have a value.
Status addWord(const CLI::App &app, const std::string &word,
               std::vector<std::string> &words) {
  auto findOption = [&](const std::string &name) {
    return name.starts_with('-') ? app.get_option_no_throw(name) : nullptr;
  };
  auto takesValue = [](const CLI::Option *option) {
    return option && option->get_items_expected_min() > 0;
  };
  bool isValue = !words.empty() && takesValue(findOption(words.back()));
  size_t equals = word.find('=');
  std::string name = word.substr(0, equals);
  const CLI::Option *option = findOption(name);
  if (!isValue && !option && word.starts_with('-'))
    return refuseUnknown(app, word);
  if (isValue || !option || equals == std::string::npos)
    words.push_back(word);
  else if (takesValue(option))
    words.insert(words.end(), {name, word.substr(equals + 1)});
  else
    return error("{} takes no value", name);
  return {};
}

Status checkGenerating(const RunOptions &options, const CLI::App &app) {
  bool generates = options.generate > 0;
  for (const CLI::Option *option : app.parse_order()) {
    std::string flag = option->get_name(), group = option->get_group();
    if (!generates && group == "Generating")
      return error("{} needs --generate", flag);
    if (generates && flag != "--weights" &&
        (group == "Running" || group == "Training"))
      return error("--generate does not take {}", flag);
  }
  if (generates && (options.prompts.empty() || options.weights.empty()))
    return error("--generate needs --prompt and --weights");
  for (const char *flag : {"--top-k", "--top-p", "--seed"})
    if (app.count(flag) > 0 && app.count("--temperature") == 0)
      return error("{} is for sampling, and needs --temperature", flag);
  return {};
}

Status checkCombination(const RunOptions &options, const CLI::App &app) {
  if (options.path.empty())
    return error("no {} was given", options.join ? "checkpoint" : "bundle");
  if (options.join && options.output.empty())
    return error("--join needs -o");
  for (const CLI::Option *option : app.parse_order())
    if (std::string flag = option->get_name(); options.join &&
                                               option->nonpositional() &&
                                               flag != "--join" && flag != "-o")
      return error("--join does not take {}", flag);
  SW_TRY(checkGenerating(options, app));
  for (const char *flag : {"--token-bytes", "--token-input", "--target-input"})
    if (app.count(flag) > 0 && options.tokens.empty())
      return error("{} needs --tokens", flag);
  if (!options.tokens.empty() && options.steps == 0)
    return error("--tokens needs --steps");
  if (options.steps == 0 &&
      (!options.checkpoint.empty() || !options.log.empty()))
    return error("--checkpoint and --log need --steps");
  if (options.checkpoint.empty() && (options.resume || options.saveEvery > 0))
    return error("--resume and --save-every need --checkpoint");
  return {};
}

} // namespace

Result<RunOptions> parseRunOptions(std::span<const char *const> arguments) {
  RunOptions options;
  CLI::App app;
  declareOptions(app, options);
  std::vector<std::string> words;
  for (const char *argument : arguments)
    SW_TRY(addWord(app, argument, words));
  try {
    // CLI11 takes the words from the back.
    app.parse(std::vector(words.rbegin(), words.rend()));
  } catch (const CLI::ArgumentMismatch &) {
    // An option takes whatever word follows it, so only the last can lack one.
    return error("{} takes a value", words.back());
  } catch (const CLI::ParseError &refusal) {
    return Status::failure(refusal.what());
  }
  if (std::vector<std::string> extras = app.remaining(); !extras.empty())
    return error("unexpected argument '{}'", extras.front());
  if (options.measure && app.parse_order().size() > 1)
    return error("--measure takes no other argument");
  if (!options.help && !options.version && !options.measure)
    SW_TRY(checkCombination(options, app));
  return options;
}

std::string usage() {
  RunOptions unused;
  CLI::App app;
  declareOptions(app, unused);
  CLI::Formatter formatter;
  // Long names begin after the six columns of "  -h, ".
  formatter.long_option_alignment_ratio(0.2f);
  formatter.column_width(30);
  formatter.right_column_width(70);
  return kOverview + formatter.make_groups(&app, CLI::AppFormatMode::Normal);
}

} // namespace shardwright::runtime
