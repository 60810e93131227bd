#ifndef SHARDWRIGHT_RUNTIME_SUPPORT_FILE_H
#define SHARDWRIGHT_RUNTIME_SUPPORT_FILE_H

#include "shardwright/runtime/support/status.h"

#include <cstdint>
#include <memory>
#include <string_view>

namespace shardwright::runtime {

/// A regular file, mapped read-only: only the pages that are used are read.
class MappedFile {
public:
  static Result<MappedFile> open(const std::string &path);

  std::string_view contents() const { return {start.get(), size}; }

  /// Gives back the memory of the pages that have been read. Their next use
  /// reads them again, so other threads may go on.
  void evict() const;

private:
  std::shared_ptr<const char> start;
  size_t size = 0;
};

Result<std::string> readFile(const std::string &path);

/// A file that appears at its path, whole and on the disk, only on `commit`.
/// Until then it has a hidden name in the same folder. A file that it
/// replaces passes on its permissions, and a link to one is followed.
class OutputFile {
public:
  static Result<std::unique_ptr<OutputFile>> create(const std::string &path);

  OutputFile(const OutputFile &) = delete;
  OutputFile &operator=(const OutputFile &) = delete;
  ~OutputFile();

  Status write(int64_t offset, std::string_view bytes);
  Status commit();

private:
  OutputFile(std::string path, std::string staged, int descriptor)
      : path(std::move(path)), staged(std::move(staged)),
        descriptor(descriptor) {}

  std::string path, staged;
  int descriptor;
};

/// Writes a file all or nothing.
Status writeFile(const std::string &path, std::string_view contents);

/// Whether `path`, which need not exist, is `place` or lies in that folder.
bool isWithin(const std::string &path, const std::string &place);

/// For a name that no other process will choose.
uint64_t drawUniqueNumber();

/// A new hidden name beside `path`, under which to build its replacement:
/// "dir/.name.<random>.tmp".
std::string stagingPath(const std::string &path);

/// Puts the folder `staged` in the place of `path`. What was there, if
/// anything, is left at `staged`.
Status swapFolderIn(const std::string &staged, const std::string &path);

} // namespace shardwright::runtime

#endif // SHARDWRIGHT_RUNTIME_SUPPORT_FILE_H
