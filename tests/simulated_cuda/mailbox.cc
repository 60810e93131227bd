#include "shardwright/tests/simulated_cuda/mailbox.h"

#include "shardwright/tests/simulated_cuda/fault.h"

#include <filesystem>
#include <fstream>
#include <utility>

namespace shardwright::simulator {

Mailbox::Mailbox(const std::string &name, int rank, int rankCount)
    : prefix(std::filesystem::temp_directory_path() / "simulated-nccl-"),
      rank(rank), sent(rankCount), received(rankCount) {
  prefix += name;
}

Mailbox::~Mailbox() {
  for (int peer = 0; std::cmp_less(peer, received.size()); ++peer)
    while (tryReceive(peer)) {
    }
}

std::string Mailbox::path(int source, int target, uint64_t number) const {
  return fmt::format("{}-{}-{}-{}", prefix, source, target, number);
}

void Mailbox::send(int peer, const std::string &message) {
  std::string file = path(rank, peer, sent[peer]++);
  std::string draft = file + ".part";
  bool written = (std::ofstream(draft) << message << std::flush).good();
  if (!written || std::rename(draft.c_str(), file.c_str()) != 0)
    fail(CUDA_ERROR_OPERATING_SYSTEM, "cannot write {}", file);
}

std::optional<std::string> Mailbox::tryReceive(int peer) {
  std::string file = path(peer, rank, received[peer]);
  std::ifstream stream(file);
  if (!stream)
    return std::nullopt;
  std::string message(std::istreambuf_iterator<char>(stream), {});
  std::remove(file.c_str());
  ++received[peer];
  return message;
}

} // namespace shardwright::simulator
