#include "shardwright/runtime/storage/weights.h"

#include "shardwright/runtime/storage/stored_weights.h"
#include "shardwright/runtime/support/error.h"
#include "shardwright/runtime/support/peft_names.h"

#include <algorithm>
#include <cctype>
#include <cstring>
#include <set>

namespace shardwright::runtime {
namespace {

bool isWeight(const Tensor &tensor) {
  return tensor.role == Role::Parameter || tensor.role == Role::Buffer;
}

/// Turns a program's name into a file's, by replacing a prefix.
struct Renaming {
  std::string dropped, added;
  bool undoesPeft = false;

  std::string unwrap(const std::string &name) const {
    return undoesPeft ? getNameBeforePeft(name) : name;
  }

  /// Whether the name lies in the module that the files were saved from.
  bool covers(const std::string &name) const {
    return unwrap(name).starts_with(dropped);
  }

  std::string operator()(const std::string &name) const {
    return covers(name) ? added + unwrap(name).substr(dropped.size())
                        : unwrap(name);
  }
};

/// The empty prefix, and those of the `names` that end in a part with which
/// none of the `others` begins. Only a first part may be a layer's number.
std::set<std::string> findOwnPrefixes(const std::set<std::string> &names,
                                      const std::set<std::string> &others,
                                      size_t maxParts) {
  std::set<std::string> prefixes = {""};
  for (const std::string &name : names) {
    size_t start = 0, dot = name.find('.');
    for (size_t parts = 0; parts < maxParts && dot != std::string::npos;
         ++parts) {
      std::string part = name.substr(start, dot + 1 - start);
      if (parts > 0 && std::isdigit(static_cast<unsigned char>(part.front())))
        break;
      auto other = others.lower_bound(part);
      if (other == others.end() || !other->starts_with(part))
        prefixes.insert(name.substr(0, dot + 1));
      start = dot + 1;
      dot = name.find('.', start);
    }
  }
  return prefixes;
}

/// Picks the renaming that finds the most names, among those whose prefixes
/// only one side uses. If two find as many, neither can be trusted.
Renaming chooseRenaming(const Manifest &manifest, const TensorFiles &files) {
  std::vector<std::string> storedNames = files.names();
  std::set<std::string> wanted, stored(storedNames.begin(), storedNames.end());
  Renaming plain{.undoesPeft =
                     std::ranges::all_of(stored, [](const std::string &name) {
                       return getNameBeforePeft(name) == name;
                     })};
  std::set<std::string> unwrapped;
  for (const Tensor &tensor : manifest.tensors)
    if (isWeight(tensor))
      std::ranges::copy(tensor.allNames(), std::inserter(wanted, wanted.end()));
  std::ranges::transform(wanted, std::inserter(unwrapped, unwrapped.end()),
                         plain);

  // Only dropping or adding a prefix is likelier than replacing one, after
  // which a bare "weight" would match that of any other module.
  auto score = [&](const Renaming &rename) {
    bool isSimple = rename.dropped.empty() || rename.added.empty();
    std::set<std::string> found;
    for (const std::string &name : wanted)
      if (std::string renamed = rename(name);
          stored.contains(renamed) &&
          (isSimple ||
           renamed.find('.', rename.added.size()) != std::string::npos))
        found.insert(std::move(renamed));
    return std::pair(found.size(), isSimple);
  };
  constexpr size_t kMaxDroppedParts = 3;
  std::set<std::string> addable = findOwnPrefixes(stored, unwrapped, 1);
  Renaming best = plain;
  std::pair most = score(plain);
  if (most.first == unwrapped.size())
    return plain;
  for (const std::string &dropped :
       findOwnPrefixes(unwrapped, stored, kMaxDroppedParts)) {
    for (const std::string &added : addable) {
      Renaming candidate{dropped, added, plain.undoesPeft};
      std::pair own = score(candidate);
      if (own >= most)
        best = own > most ? candidate : plain;
      most = std::max(most, own);
    }
  }
  return best;
}

bool haveSameContents(const HostTensor &a, const HostTensor &b) {
  return a.type == b.type && a.region.extent == b.region.extent &&
         std::memcmp(a.data, b.data,
                     elementCount(a.region.extent) * byteWidth(a.type)) == 0;
}

Result<Pieces> findWeight(const TensorFiles &files, const Renaming &rename,
                          const Tensor &tensor) {
  for (const Renaming &attempt : {Renaming(), rename}) {
    Pieces first;
    std::string firstName;
    for (const std::string &name : tensor.allNames()) {
      SW_TRY_ASSIGN(Pieces found,
                    findPieces(files, attempt(name), tensor.visibleShape()));
      if (first.empty())
        std::tie(first, firstName) = std::pair(std::move(found), name);
      else if (!found.empty() &&
               !std::ranges::equal(first, found, haveSameContents))
        return error("'{}' and '{}' are one tensor in the model, but differ",
                     firstName, name);
    }
    files.evict();
    if (!first.empty())
      return first;
  }
  return Pieces();
}

Result<WeightsMatch> matchNames(const Manifest &manifest,
                                const TensorFiles &files) {
  Renaming rename = chooseRenaming(manifest, files);
  WeightsMatch match;
  size_t used = 0;
  for (const Tensor &tensor : manifest.tensors) {
    if (!isWeight(tensor))
      continue;
    SW_TRY_ASSIGN(Pieces pieces, findWeight(files, rename, tensor));
    used += pieces.size();
    if (!pieces.empty())
      match.found.push_back(tensor.name);
    else if (std::ranges::none_of(tensor.allNames(), [&](const auto &name) {
               return rename.covers(name);
             }))
      match.outside.push_back(tensor.name);
  }
  // A few names in common do not make the files those of that submodule.
  if (2 * used < files.names().size())
    match.outside.clear();
  return match;
}

using Assignments = std::vector<std::pair<ShardedBuffer *, Pieces>>;

Result<Assignments> matchWeights(const Program &program,
                                 const TensorFiles &files) {
  const std::vector<Tensor> &tensors = program.manifest().tensors;
  Renaming rename = chooseRenaming(program.manifest(), files);
  Assignments assignments;
  std::vector<std::string> missing;
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (!isWeight(tensors[i]))
      continue;
    SW_TRY_ASSIGN(Pieces pieces, findWeight(files, rename, tensors[i]));
    for (const HostTensor &piece : pieces) {
      // A box of the tensor has been found by its shape.
      bool isBox = piece.region.extent != piece.region.whole;
      SW_TRY(checkAssignable(
          tensors[i], isBox ? piece.region.extent : tensors[i].visibleShape(),
          piece));
    }
    if (!pieces.empty()) {
      files.evict();
      assignments.emplace_back(&program.buffer(i), std::move(pieces));
    } else if (tensors[i].role == Role::Parameter &&
               !program.buffer(i).initialized) {
      missing.push_back(tensors[i].name);
    }
  }
  if (!missing.empty())
    return error("the parameter '{}' is missing{}", missing.front(),
                 missing.size() > 1 ? text(", and {} more", missing.size() - 1)
                                    : "");
  if (assignments.empty() && !program.indicesOf(Role::Parameter).empty())
    return error("none of its tensors is the program's");
  return assignments;
}

/// Whether the file at `path` is one of weights, and has `name` finite.
bool hasFinite(const std::string &path, const std::string &name) {
  Result<TensorFiles> old = TensorFiles::open(path);
  if (!old.ok())
    return false;
  Result<const HostTensor *> stored = old->find(name);
  return stored.ok() && *stored && isFinite(**stored);
}

} // namespace

Result<WeightsMatch> findWeights(Program &program, const std::string &path) {
  constexpr const char *kWhat = "finding the weights";
  Result<TensorFiles> files = TensorFiles::openModel(path);
  SW_TRY(program.team().agree(kWhat, files.status()));
  Result<WeightsMatch> match = matchNames(program.manifest(), *files);
  SW_TRY(program.team().agree(
      kWhat,
      match.status().within(text("cannot load weights from '{}'", path))));
  return match;
}

Status loadWeights(Program &program, const std::string &path) {
  constexpr const char *kWhat = "loading the weights";
  Result<TensorFiles> files = TensorFiles::openModel(path);
  SW_TRY(program.team().agree(kWhat, files.status()));
  Result<Assignments> assignments = matchWeights(program, *files);
  SW_TRY(
      program.team().agree(kWhat, assignments.status().within(text(
                                      "cannot load weights from '{}'", path))));

  SW_TRY(program.team().apart(kWhat, [&](size_t slot) {
    for (const auto &[buffer, pieces] : *assignments) {
      SW_TRY(buffer->write(slot, pieces));
      files->evict();
    }
    return Status();
  }));
  for (const auto &[buffer, pieces] : *assignments)
    buffer->initialized = true;
  return {};
}

Status writeWeightsFile(std::span<const Tensor> tensors,
                        const WholeReader &read, const std::string &path) {
  std::vector<TensorFileWriter::Entry> entries;
  for (const Tensor &tensor : tensors)
    if (isWeight(tensor))
      for (const std::string &name : tensor.allNames())
        entries.push_back({name, tensor.type, tensor.visibleShape()});
  SW_TRY_ASSIGN(TensorFileWriter writer,
                TensorFileWriter::create(path, std::move(entries)));

  size_t entry = 0;
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (!isWeight(tensors[i]))
      continue;
    HostBuffer whole(tensors[i].type, Region::all(tensors[i].visibleShape()));
    SW_TRY(read(i, whole.view()));
    if (!isFinite(whole.view()) && hasFinite(path, tensors[i].name))
      return error("'{}' has become infinite or NaN, so the weights in '{}' "
                   "stay; to keep these too, save them in another file",
                   tensors[i].name, path);
    for (size_t name = 0; name < tensors[i].allNames().size(); ++name)
      SW_TRY(writer.write(entry++, whole.view().data));
  }
  return writer.commit();
}

bool hasWholeWeights(const Program &program) {
  return !program.team().spansProcesses() ||
         std::ranges::all_of(program.manifest().tensors,
                             [](const Tensor &tensor) {
                               return !isWeight(tensor) || isReplicated(tensor);
                             });
}

Status saveWeights(Program &program, const std::string &path) {
  constexpr const char *kWhat = "saving the weights";
  const std::vector<Tensor> &tensors = program.manifest().tensors;
  size_t next = 0;
  auto read = [&](size_t index, const HostTensor &target) {
    next = index + 1;
    return program.getTensor(tensors[index].name, target);
  };
  if (hasWholeWeights(program))
    return writeWeightsFile(tensors, read, path);

  SW_TRY(program.team().meet(kWhat).status());
  Status status;
  if (program.team().hasFirstRank())
    status = writeWeightsFile(tensors, read, path);

  // Each process takes part in each gather, even after the writer has failed.
  for (size_t i = next; i < tensors.size(); ++i) {
    if (!isWeight(tensors[i]))
      continue;
    Status taken =
        read(i, HostTensor::whole(tensors[i].type, tensors[i].visibleShape(),
                                  nullptr));
    status = status.ok() ? taken : status;
  }
  return program.team().agree(kWhat, status);
}

} // namespace shardwright::runtime
