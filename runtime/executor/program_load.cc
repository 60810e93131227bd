// How a Program comes to be: its ranks, its memory and its executors.

#include "shardwright/runtime/executor/program.h"

#include "shardwright/runtime/processes/launcher.h"
#include "shardwright/runtime/support/error.h"
#include "shardwright/runtime/support/saturating.h"

#include <algorithm>
#include <filesystem>

namespace shardwright::runtime {
namespace {

/// Places buffers one after another in an allocation of each rank.
class Packer {
public:
  explicit Packer(const std::vector<Rank> &ranks)
      : sizes(ranks.size()), ranks(ranks) {}

  /// The offsets of a buffer that takes `bytesOn(rank)`.
  std::vector<int64_t> place(const std::function<int64_t(int64_t)> &bytesOn) {
    constexpr int64_t kAlignment = 256;
    std::vector<int64_t> offsets = sizes;
    for (size_t slot = 0; slot < sizes.size(); ++slot) {
      int64_t size = std::min(
          saturatingAdd(sizes[slot], bytesOn(ranks[slot].index)), kMaxBytes);
      sizes[slot] = (size + kAlignment - 1) / kAlignment * kAlignment;
    }
    return offsets;
  }

  std::vector<int64_t> sizes;

private:
  const std::vector<Rank> &ranks;
};

/// Whether a program that knows a tensor as `mine` finds it on all the stages
/// where it looks, and leaves no copy of it behind when it updates it.
bool haveCompatibleStages(const Tensor &mine, const Tensor &held) {
  if (held.stages.empty())
    return mine.stages.empty() || !mine.updated;
  return !mine.stages.empty() && mine.stageAxis == held.stageAxis &&
         (mine.updated ? mine.stages == held.stages
                       : std::ranges::includes(held.stages, mine.stages));
}

/// "trace.json" becomes "trace.rank3.json".
std::string pathForProcess(const std::string &path, const Team &team) {
  if (path.empty() || !team.spansProcesses())
    return path;
  std::filesystem::path own(path);
  return own.replace_extension(
      text(".rank{}{}", team.ranks()[0].index, own.extension().string()));
}

Result<std::shared_ptr<Team>> createTeam(const Manifest &manifest,
                                         Backend backend,
                                         const ProgramOptions &options) {
  BackendOptions ranks = options.ranks;
  ranks.rankCount = rankCount(manifest.mesh);
  // Waits add the time-out to a clock that counts nanoseconds.
  constexpr double kLongestTimeout = 1e9;
  if (!(ranks.timeoutSeconds > 0))
    return error("the time-out must be above 0");
  ranks.timeoutSeconds = std::min(ranks.timeoutSeconds, kLongestTimeout);
  constexpr int64_t kMaxThreads = 4096;
  if (ranks.threadsPerRank < 0 || ranks.threadsPerRank > kMaxThreads)
    return error("a rank cannot have {} threads", ranks.threadsPerRank);

  int64_t launched = launchedProcessCount();
  if (options.processes.value_or(launched > 1 && ranks.rankCount > 1)) {
    if (launched != ranks.rankCount)
      return error("the mesh has {} ranks, but {} processes were started",
                   ranks.rankCount, launched);
    if (launched > 1) {
      SW_TRY_ASSIGN(ranks.process, joinLaunchedProcesses());
    }
  }
  return Team::create(backend, ranks);
}

} // namespace

Result<std::unique_ptr<Program>> Program::load(const Bundle &bundle,
                                               Backend backend,
                                               const ProgramOptions &options,
                                               Program *state) {
  std::unique_ptr<Program> self(new Program);
  self->program = bundle.manifest;
  const std::vector<Tensor> &tensors = self->program.tensors;
  self->buffers.resize(tensors.size());
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (!tensors[i].isPersistent())
      continue;
    for (const std::string &name : tensors[i].allNames())
      self->persistentByName[name] = i;
  }

  SW_TRY(self->joinTeam(bundle, backend, options, state));
  if (state)
    SW_TRY(self->shareState(*state).within("cannot share state"));
  SW_TRY(self->allocate(bundle));
  SW_TRY(self->createExecutors(bundle, options));
  return self;
}

Status Program::joinTeam(const Bundle &bundle, Backend backend,
                         const ProgramOptions &options, const Program *state) {
  if (state) {
    if (state->program.mesh != program.mesh ||
        state->program.target != program.target)
      return error("programs that share state need the same mesh and target");
    ranks = state->ranks;
  } else {
    SW_TRY_ASSIGN(ranks, createTeam(program, backend, options));
  }
  if (!ranks->spansProcesses())
    return {};

  SW_TRY_ASSIGN(std::vector<uint64_t> prints,
                ranks->share("the comparison of bundles", fingerprint(bundle)));
  for (size_t rank = 1; rank < prints.size(); ++rank)
    if (prints[rank] != prints[0])
      return error("rank {} has another bundle than rank 0", rank);
  return {};
}

Status Program::shareState(const Program &state) {
  for (const auto &[name, index] : persistentByName) {
    auto other = state.persistentByName.find(name);
    if (other == state.persistentByName.end())
      continue;
    const Tensor &mine = program.tensors[index];
    const Tensor &theirs = state.program.tensors[other->second];
    const Tensor &held = state.buffers[other->second]->tensor;
    if (mine.visibleShape() != theirs.visibleShape() ||
        !haveSameLayout(mine, theirs) || !haveCompatibleStages(mine, held))
      return error("'{}' is {} in this program, and {} in the other", name,
                   describeLayout(mine), describeLayout(theirs));
    if (buffers[index] && buffers[index] != state.buffers[other->second])
      return error("'{}' and '{}' are one tensor only in this program", name,
                   mine.name);
    buffers[index] = state.buffers[other->second];
  }
  return {};
}

Status Program::allocate(const Bundle &bundle) {
  auto file = bundle.files.find(kConstantsFile);
  std::string_view constants =
      file == bundle.files.end() ? std::string_view() : file->second;

  // Persistent tensors are apart, since they may outlive this program.
  const std::vector<Rank> &members = ranks->ranks();
  Packer persistent(members), temporary(members);
  std::vector<int64_t> arena =
      temporary.place([&](int64_t rank) { return program.arenaBytesOf(rank); });
  std::vector<int64_t> constantsOffset =
      temporary.place([&](int64_t) { return std::ssize(constants); });
  std::vector<int64_t> statusWord =
      temporary.place([](int64_t) { return sizeof(int32_t); });
  std::vector<std::pair<size_t, std::vector<int64_t>>> offsets;
  for (size_t i = 0; i < buffers.size(); ++i) {
    const Tensor &tensor = program.tensors[i];
    Packer &packer = tensor.isPersistent() ? persistent : temporary;
    if (!buffers[i])
      offsets.emplace_back(i, packer.place([&](int64_t rank) {
        return tensor.isHeldBy(rank) ? localBytes(tensor) : 0;
      }));
  }
  SW_TRY_ASSIGN(std::shared_ptr<TeamMemory> state,
                TeamMemory::allocate(ranks, persistent.sizes));
  SW_TRY_ASSIGN(workspace, TeamMemory::allocate(ranks, temporary.sizes));
  for (const auto &[i, places] : offsets) {
    const Tensor &tensor = program.tensors[i];
    buffers[i] = std::make_shared<ShardedBuffer>(
        tensor, tensor.isPersistent() ? state : workspace, places);
    buffers[i]->initialized = tensor.role == Role::State;
  }

  addresses.resize(members.size());
  return ranks->apart("initializing the state", [&](size_t slot) {
    std::byte *base = workspace->data(slot);
    addresses[slot] = {base + arena[slot], base + constantsOffset[slot],
                       base + statusWord[slot]};
    for (const std::shared_ptr<ShardedBuffer> &buffer : buffers)
      addresses[slot].tensors.push_back(buffer->data(slot));
    for (const auto &[i, places] : offsets)
      if (program.tensors[i].role == Role::State)
        SW_TRY(buffers[i]->initialize(slot));
    if (constants.empty())
      return Status();
    return members[slot].device->upload(
        addresses[slot].constants, constants.data(), std::ssize(constants));
  });
}

Status Program::createExecutors(const Bundle &bundle,
                                const ProgramOptions &options) {
  tracePath = pathForProcess(options.tracePath, *ranks);
  auto openLog = [&] {
    if (!options.collectiveLogPath.empty()) {
      SW_TRY_ASSIGN(log, CollectiveLog::create(pathForProcess(
                             options.collectiveLogPath, *ranks)));
    }
    return Status();
  };
  SW_TRY(ranks->agree("opening the log", openLog()));

  // Stopping halfway would leave the state between two steps.
  bool updates = std::ranges::any_of(program.tensors, &Tensor::updated);
  Executor::Options shared{options.useGraphs, !tracePath.empty(), log.get(),
                           updates ? nullptr : &interrupted};
  executors.resize(ranks->ranks().size());
  SW_TRY(ranks->apart("loading the kernels", [&](size_t slot) {
    executors[slot] =
        std::make_unique<Executor>(program, ranks->ranks()[slot], shared);
    return executors[slot]->load(bundle);
  }));
  return ranks->together(
      [&](size_t slot) { return executors[slot]->connect(); });
}

} // namespace shardwright::runtime
