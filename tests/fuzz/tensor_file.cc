// The input's first byte, modulo 3, says what the rest is: a safetensors file,
// a Hugging Face index, or a checkpoint.json. The last two are followed by
// their parts, each after `kSeparator`.

#include "shardwright/runtime/storage/checkpoint.h"
#include "shardwright/runtime/support/checksum.h"
#include "shardwright/runtime/support/error.h"
#include "shardwright/runtime/tensors/convert.h"
#include "shardwright/runtime/tensors/safetensors.h"

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <unistd.h>

using namespace shardwright::runtime;
namespace fs = std::filesystem;

namespace {

constexpr std::string_view kSeparator = "\n--part--\n";

/// A folder that lives for one input.
class Folder {
public:
  Folder() { fs::create_directories(path); }
  Folder(const Folder &) = delete;
  ~Folder() { fs::remove_all(path); }

  void put(const std::string &name, std::string_view contents) const {
    std::ofstream(path / name, std::ios::binary) << contents;
  }

  /// Writes the parts as "<prefix>0.safetensors" and so on, and gives the text
  /// before them.
  std::string_view putParts(std::string_view input,
                            std::string_view prefix) const {
    size_t end = input.find(kSeparator);
    std::string_view head = input.substr(0, end);
    for (int part = 0; end != std::string_view::npos; ++part) {
      input.remove_prefix(end + kSeparator.size());
      end = input.find(kSeparator);
      put(text("{}{}.safetensors", prefix, part), input.substr(0, end));
    }
    return head;
  }

  const fs::path path =
      fs::temp_directory_path() / text("shardwright-fuzz-{}", getpid());
};

/// Reads and converts every element of every tensor.
Status readAll(const fs::path &path) {
  SW_TRY_ASSIGN(TensorFiles files, TensorFiles::openModel(path));
  for (const std::string &name : files.names()) {
    Result<const HostTensor *> found = files.find(name);
    if (!found.ok())
      continue;
    const HostTensor &tensor = **found;
    HostBuffer copy(isFloat(tensor.type) ? ElementType::BF16 : ElementType::I32,
                    tensor.region);
    copyOverlap(tensor, copy.view());
    (void)files.verifyChecksum(name);
  }
  return {};
}

/// Mends the checksum, which would otherwise stop every mutation.
std::string sealed(std::string_view index) {
  Result<Json> root = Json::parse(index);
  if (!root.ok() || !root->dump().starts_with('{'))
    return std::string(index);
  root->set("checksum", "");
  root->set("checksum", toHex(checksum(root->dump())));
  return root->dump();
}

void joinAndRead(const Folder &folder) {
  fs::path joined = folder.path / "joined";
  if (!joinCheckpoint(folder.path, joined).ok())
    return;
  if (Status status = readAll(joined); !status.ok()) {
    std::fprintf(stderr, "%s\n", status.message().c_str());
    std::abort();
  }
}

} // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (size == 0)
    return 0;
  std::string_view input(reinterpret_cast<const char *>(data) + 1, size - 1);
  Folder folder;
  switch (data[0] % 3) {
  case 0:
    folder.put("model.safetensors", input);
    (void)readAll(folder.path);
    break;
  case 1:
    folder.put("model.safetensors.index.json", folder.putParts(input, "part"));
    (void)readAll(folder.path);
    break;
  default:
    folder.put("checkpoint.json",
               sealed(folder.putParts(input, "shards-0123456789abcdef-rank")));
    joinAndRead(folder);
  }
  return 0;
}
