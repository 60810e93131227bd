#ifndef SHARDWRIGHT_RUNTIME_BUNDLE_BUNDLE_H
#define SHARDWRIGHT_RUNTIME_BUNDLE_BUNDLE_H

#include "shardwright/runtime/bundle/manifest.h"
#include "shardwright/runtime/support/status.h"

#include <map>

namespace shardwright::runtime {

/// A compiled program. On disk it is a folder with `manifest.json` and the
/// files, whose checksums the manifest lists.
struct Bundle {
  Manifest manifest;
  /// Contents by relative path, such as "kernels.so" or "kernels/add_0.cu".
  std::map<std::string, std::string> files;
};

/// Checks that indices, shardings and file names are sound, and that products,
/// collectives and copies stay within their buffers.
Status verifyBundle(const Bundle &bundle);

/// Verifies the bundle and writes it, all or nothing. It replaces an earlier
/// bundle or an empty folder, and refuses to replace anything else.
Status writeBundle(const Bundle &bundle, const std::string &folder);

/// Reads and verifies a bundle; refuses one that is damaged or too new.
Result<Bundle> readBundle(const std::string &folder);

/// A checksum of the manifest and the files. It leaves out the report, which
/// may also say how one process found the plan, and on what hardware.
uint64_t fingerprint(const Bundle &bundle);

} // namespace shardwright::runtime

#endif // SHARDWRIGHT_RUNTIME_BUNDLE_BUNDLE_H
