#ifndef SHARDWRIGHT_RUNTIME_SUPPORT_CHECKSUM_H
#define SHARDWRIGHT_RUNTIME_SUPPORT_CHECKSUM_H

#include <cstdint>
#include <string>
#include <string_view>

namespace shardwright::runtime {

/// Detects damage, not tampering. It is part of the file formats.
uint64_t checksum(std::string_view bytes);

/// Always 16 digits.
std::string toHex(uint64_t value);

} // namespace shardwright::runtime

#endif // SHARDWRIGHT_RUNTIME_SUPPORT_CHECKSUM_H
