#include "shardwright/runtime/support/checksum.h"

#include "shardwright/runtime/support/error.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace shardwright::runtime {

static_assert(std::endian::native == std::endian::little,
              "the file formats are little-endian, and are read as they are");

uint64_t checksum(std::string_view bytes) {
  // Each round is a bijection of the state, so no change to one word is missed.
  auto mix = [](uint64_t state, uint64_t word) {
    return std::rotl((state ^ word) * 0x9e3779b97f4a7c15, 29);
  };
  uint64_t state = mix(1, bytes.size());
  uint64_t word = 0;
  for (; bytes.size() >= sizeof word; bytes.remove_prefix(sizeof word)) {
    std::memcpy(&word, bytes.data(), sizeof word);
    state = mix(state, word);
  }
  word = 0;
  std::ranges::copy(bytes, reinterpret_cast<char *>(&word));
  return mix(state, word);
}

std::string toHex(uint64_t value) { return text("{:016x}", value); }

} // namespace shardwright::runtime
