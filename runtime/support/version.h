#ifndef SHARDWRIGHT_RUNTIME_SUPPORT_VERSION_H
#define SHARDWRIGHT_RUNTIME_SUPPORT_VERSION_H

namespace shardwright {

/// The release, which all tools and libraries share.
inline constexpr const char *kVersion = "0.1.0";

} // namespace shardwright

#endif // SHARDWRIGHT_RUNTIME_SUPPORT_VERSION_H
