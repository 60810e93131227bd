#include "shardwright/runtime/storage/checkpoint.h"

#include "shardwright/runtime/bundle/manifest_json.h"
#include "shardwright/runtime/bundle/verifier.h"
#include "shardwright/runtime/storage/weights.h"
#include "shardwright/runtime/support/checksum.h"
#include "shardwright/runtime/support/error.h"

#include <algorithm>
#include <filesystem>

namespace shardwright::runtime {
namespace {

namespace fs = std::filesystem;

constexpr const char *kIndexFile = "checkpoint.json";
constexpr const char *kFormat = "shardwright-checkpoint";
constexpr int64_t kVersion = 1;
constexpr std::string_view kPartPrefix = "shards-";

std::string partName(const std::string &generation, int64_t rank) {
  return text("{}{}-rank{}.safetensors", kPartPrefix, generation, rank);
}

/// The generation of a part or of its staging file, or nothing for other files.
std::optional<std::string_view> generationOf(std::string_view name) {
  constexpr size_t kDigits = 16;
  bool isStaged = name.starts_with('.') && name.ends_with(".tmp");
  name.remove_prefix(isStaged ? 1 : 0);
  if (!name.starts_with(kPartPrefix) ||
      name.find("-rank") != kPartPrefix.size() + kDigits ||
      !(isStaged || name.ends_with(".safetensors")))
    return std::nullopt;
  return name.substr(kPartPrefix.size(), kDigits);
}

/// A tensor that is not split is stored as users see it.
Shape storedShape(const Tensor &tensor, const Region &shard) {
  return shard.extent == tensor.shape ? tensor.visibleShape() : shard.extent;
}

/// Of the index with an empty "checksum".
std::string indexChecksum(Json root) {
  root.set("checksum", "");
  return toHex(checksum(root.dump()));
}

Result<Json> readIndexFile(const fs::path &folder) {
  SW_TRY_ASSIGN(MappedFile file, MappedFile::open(folder / kIndexFile));
  Result<Json> root = Json::parse(file.contents());
  SW_TRY(root.status().within(kIndexFile));
  SW_TRY(checkFormat(*root, kFormat, kVersion).within(kIndexFile));
  return root;
}

//===----------------------------------------------------------------------===//
// Saving
//===----------------------------------------------------------------------===//

Status prepareFolder(const fs::path &folder) {
  std::error_code code;
  fs::create_directories(folder, code);
  if (code)
    return Status::failure(code.message());
  return hasCheckpoint(folder) ? readIndexFile(folder).status() : Status();
}

Status writePart(const Program &program, size_t slot, const fs::path &folder,
                 const std::string &generation) {
  int64_t rank = program.team().ranks()[slot].index;
  const std::vector<Tensor> &tensors = program.manifest().tensors;
  std::vector<TensorFileWriter::Entry> entries;
  std::vector<size_t> owned;
  for (size_t i = 0; i < tensors.size(); ++i) {
    const Tensor &tensor = tensors[i];
    Region shard = Region::ofShard(tensor, rank);
    if (!tensor.isPersistent() || !ownsShard(tensor, rank) ||
        elementCount(shard.extent) == 0)
      continue;
    if (!program.buffer(i).initialized)
      return error("'{}' has no value yet", tensor.name);
    entries.push_back({tensor.name, tensor.type, storedShape(tensor, shard)});
    owned.push_back(i);
  }
  if (owned.empty())
    return {};

  SW_TRY_ASSIGN(TensorFileWriter writer,
                TensorFileWriter::create(folder / partName(generation, rank),
                                         std::move(entries)));
  for (size_t entry = 0; entry < owned.size(); ++entry) {
    const Tensor &tensor = tensors[owned[entry]];
    HostBuffer shard(tensor.type, Region::ofShard(tensor, rank).packed());
    SW_TRY(program.buffer(owned[entry]).read(slot, shard.view()));
    SW_TRY(writer.write(entry, shard.view().data));
  }
  return writer.commit();
}

/// Makes the generation the checkpoint, if this process can see all its parts.
Status writeIndex(const Program &program, const fs::path &folder,
                  const std::string &generation, const Json &extra) {
  Json tensors = Json::array();
  std::vector<bool> hasPart(program.team().rankCount());
  for (const Tensor &tensor : program.manifest().tensors) {
    if (!tensor.isPersistent())
      continue;
    tensors.push(toJson(tensor));
    for (int64_t rank : shardOwners(tensor))
      if (elementCount(Region::ofShard(tensor, rank).extent) > 0)
        hasPart[rank] = true;
  }
  for (int64_t rank = 0; rank < std::ssize(hasPart); ++rank)
    if (std::error_code code;
        hasPart[rank] && !fs::exists(folder / partName(generation, rank), code))
      return error(
          "rank 0 cannot see the part of rank {}; the folder must be on "
          "a file system that all ranks share",
          rank);
  Json root = Json::object({{"format", kFormat},
                            {"version", kVersion},
                            {"checksum", ""},
                            {"generation", generation},
                            {"rank_count", program.team().rankCount()},
                            {"extra", extra},
                            {"tensors", tensors}});
  root.set("checksum", indexChecksum(root));
  std::string contents = root.dump(2) + "\n";
  SW_TRY(Json::parse(contents).status());
  return writeFile(folder / kIndexFile, contents);
}

/// Deletes the parts of that generation or, if `keep`, those of all others, and
/// any index that a killed save left half written.
void deleteParts(const fs::path &folder, const std::string &generation,
                 bool keep) {
  std::error_code code;
  std::vector<fs::path> doomed;
  for (fs::directory_iterator entry(folder, code), end; !code && entry != end;
       entry.increment(code)) {
    std::string name = entry->path().filename();
    std::optional<std::string_view> found = generationOf(name);
    bool isStagedIndex =
        name.starts_with(text(".{}.", kIndexFile)) && name.ends_with(".tmp");
    if (isStagedIndex || (found && (*found == generation) != keep))
      doomed.push_back(entry->path());
  }
  for (const fs::path &path : doomed)
    fs::remove(path, code);
}

Status save(Program &program, const fs::path &folder, const Json &extra) {
  constexpr const char *kWhat = "saving a checkpoint";
  Team &team = program.team();

  SW_TRY_ASSIGN(std::vector<uint64_t> draws,
                team.share(kWhat, drawUniqueNumber()));
  std::string generation = toHex(draws.front());

  Status status = team.apart(kWhat, [&](size_t slot) {
    return writePart(program, slot, folder, generation);
  });
  if (team.hasFirstRank()) {
    if (status.ok())
      status = writeIndex(program, folder, generation, extra);
    deleteParts(folder, generation, /*keep=*/status.ok());
  }
  return team.agree(kWhat, status);
}

//===----------------------------------------------------------------------===//
// Loading
//===----------------------------------------------------------------------===//

class CheckpointReader {
public:
  Status open(const fs::path &path) {
    folder = path;
    SW_TRY_ASSIGN(Json root, readIndexFile(folder));
    Status status;
    JsonReader reader(root, status);
    if (reader["checksum"].string() != indexChecksum(root))
      return error("'{}' is damaged: its checksum is wrong", kIndexFile);
    generation = reader["generation"].string();
    extra = reader["extra"].copy();
    int64_t ranks = reader["rank_count"].integer();
    if (ranks < 1 || ranks > kMaxRanks)
      reader["rank_count"].fail("is impossible");
    for (const JsonReader &entry : reader["tensors"].elements())
      tensors.push_back(readTensor(entry));
    SW_TRY(status.within(kIndexFile));
    SW_TRY(verifyFileName(partName(generation, 0)));
    for (size_t i = 0; i < tensors.size(); ++i) {
      SW_TRY(verifyTensor(tensors[i], ranks).within(kIndexFile));
      for (const std::string &name : tensors[i].allNames())
        byName[name] = i;
    }
    return {};
  }

  const Tensor *find(const Tensor &wanted) const {
    for (const std::string &name : wanted.allNames())
      if (auto found = byName.find(name); found != byName.end())
        return &tensors[found->second];
    return nullptr;
  }

  /// The stored shards of `tensor` that any of the regions may need, checked.
  Result<std::vector<HostTensor>> shardsFor(const Tensor &tensor,
                                            std::span<const Region> regions) {
    std::vector<HostTensor> shards;
    for (int64_t rank : shardOwners(tensor)) {
      Region shard = Region::ofShard(tensor, rank).packed();
      if (std::ranges::none_of(regions, [&](const Region &region) {
            return mayOverlap(shard, region);
          }))
        continue;
      std::string name = partName(generation, rank);
      if (!parts.contains(rank)) {
        SW_TRY_ASSIGN(parts[rank], TensorFiles::open(folder / name));
      }
      SW_TRY(parts[rank].verifyChecksum(tensor.name).within(name));
      const HostTensor &stored = **parts[rank].find(tensor.name);
      if (stored.type != tensor.type ||
          stored.region.whole != storedShape(tensor, shard))
        return error("{}: '{}' is not as {} says", name, tensor.name,
                     kIndexFile);
      shards.push_back({stored.type, shard, stored.data});
    }
    return shards;
  }

  std::vector<Tensor> tensors;
  Json extra;

private:
  fs::path folder;
  std::string generation;
  std::map<std::string, size_t> byName;
  std::map<int64_t, TensorFiles> parts;
};

using Assignments =
    std::vector<std::pair<ShardedBuffer *, std::vector<HostTensor>>>;

/// Whether a checkpoint may lack the tensor, which then stays as it is. Only a
/// step in f16 has a loss scale, and it finds a new one within a few steps.
bool isOptional(const ShardedBuffer &buffer) {
  const Tensor &tensor = buffer.tensor;
  return (tensor.role == Role::Buffer && buffer.initialized) ||
         tensor.name == kLossScaleName || tensor.name == kFiniteStepsName;
}

Result<Assignments> matchTensors(const Program &program, const fs::path &folder,
                                 CheckpointReader &reader) {
  SW_TRY(reader.open(folder));
  const std::vector<Tensor> &tensors = program.manifest().tensors;
  Assignments assignments;
  for (size_t i = 0; i < tensors.size(); ++i) {
    const Tensor &tensor = tensors[i];
    if (!tensor.isPersistent())
      continue;
    ShardedBuffer &buffer = program.buffer(i);
    const Tensor *stored = reader.find(tensor);
    if (!stored && isOptional(buffer))
      continue;
    if (!stored)
      return error("it lacks the {} '{}'", toString(tensor.role), tensor.name);
    if (stored->visibleShape() != tensor.visibleShape() ||
        (stored->type != tensor.type &&
         !(isFloat(stored->type) && isFloat(tensor.type))))
      return error("'{}' is {}{} there, and {}{} in the program", tensor.name,
                   toString(stored->type), toString(stored->visibleShape()),
                   toString(tensor.type), toString(tensor.visibleShape()));

    std::vector<Region> regions;
    for (size_t slot = 0; slot < program.team().ranks().size(); ++slot)
      if (buffer.isHeld(slot))
        regions.push_back(buffer.region(slot));
    SW_TRY_ASSIGN(auto shards, reader.shardsFor(*stored, regions));
    for (const HostTensor &shard : shards)
      SW_TRY(checkRange(tensor, shard));
    assignments.emplace_back(&buffer, std::move(shards));
  }
  return assignments;
}

Result<Json> load(Program &program, const fs::path &folder) {
  constexpr const char *kWhat = "loading a checkpoint";
  CheckpointReader reader;
  Result<Assignments> assignments = matchTensors(program, folder, reader);
  SW_TRY(program.team().agree(kWhat, assignments.status()));
  SW_TRY(program.team().apart(kWhat, [&](size_t slot) {
    for (const auto &[buffer, shards] : *assignments)
      SW_TRY(buffer->write(slot, shards));
    return Status();
  }));
  for (const auto &[buffer, shards] : *assignments)
    buffer->initialized = true;
  return std::move(reader.extra);
}

Status join(const fs::path &folder, const std::string &path) {
  if (isCheckpointFile(path, folder))
    return error("'{}' is one of its files", path);
  CheckpointReader reader;
  SW_TRY(reader.open(folder));
  auto read = [&](size_t index, const HostTensor &target) {
    SW_TRY_ASSIGN(auto shards,
                  reader.shardsFor(reader.tensors[index], {&target.region, 1}));
    for (const HostTensor &shard : shards)
      copyOverlap(shard, target);
    return Status();
  };
  return writeWeightsFile(reader.tensors, read, path);
}

} // namespace

Status saveCheckpoint(Program &program, const std::string &folder,
                      const Json &extra) {
  SW_TRY(prepareCheckpointFolder(program, folder));
  return save(program, folder, extra)
      .within(text("cannot save a checkpoint in '{}'", folder));
}

Result<Json> loadCheckpoint(Program &program, const std::string &folder) {
  Result<Json> extra = load(program, folder);
  SW_TRY(
      extra.status().within(text("cannot load the checkpoint '{}'", folder)));
  return extra;
}

Status prepareCheckpointFolder(Program &program, const std::string &folder) {
  Team &team = program.team();
  return team
      .agree("preparing a checkpoint",
             team.hasFirstRank() ? prepareFolder(folder) : Status())
      .within(text("cannot save a checkpoint in '{}'", folder));
}

bool hasCheckpoint(const std::string &folder) {
  std::error_code code;
  return fs::exists(fs::path(folder) / kIndexFile, code);
}

bool isCheckpointFile(const std::string &path, const std::string &folder) {
  std::error_code code;
  std::string name = fs::weakly_canonical(path, code).filename();
  return isWithin(path, folder) && (name == kIndexFile || generationOf(name));
}

Status joinCheckpoint(const std::string &folder, const std::string &path) {
  return join(folder, path)
      .within(text("cannot join the checkpoint '{}'", folder));
}

} // namespace shardwright::runtime
