#ifndef SHARDWRIGHT_TESTS_SIMULATED_CUDA_MAILBOX_H
#define SHARDWRIGHT_TESTS_SIMULATED_CUDA_MAILBOX_H

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace shardwright::simulator {

/// One rank's ordered channels to and from the ranks of a communicator.
/// Messages are temporary files, so the ranks may be threads or processes.
class Mailbox {
public:
  /// `name` is the same on all ranks, and differs between communicators.
  Mailbox(const std::string &name, int rank, int rankCount);
  Mailbox(const Mailbox &) = delete;
  ~Mailbox();

  void send(int peer, const std::string &message);
  std::optional<std::string> tryReceive(int peer);

private:
  std::string path(int source, int target, uint64_t number) const;

  std::string prefix;
  int rank;
  std::vector<uint64_t> sent;
  std::vector<uint64_t> received;
};

} // namespace shardwright::simulator

#endif // SHARDWRIGHT_TESTS_SIMULATED_CUDA_MAILBOX_H
