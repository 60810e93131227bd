#include "shardwright/runtime/support/file.h"

#include "shardwright/runtime/support/checksum.h"
#include "shardwright/runtime/support/error.h"

#include <cerrno>
#include <cstdio>
#include <fcntl.h>
#include <filesystem>
#include <random>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace shardwright::runtime {
namespace {

namespace fs = std::filesystem;

/// Makes a rename last through a power cut, where the file system can.
void syncParentFolder(const std::string &path) {
  fs::path parent = fs::path(path).parent_path();
  int descriptor =
      open(parent.empty() ? "." : parent.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0)
    return;
  fsync(descriptor);
  close(descriptor);
}

bool exchangePaths(const std::string &a, const std::string &b) {
  // Older C libraries have neither renameat2 nor RENAME_EXCHANGE.
  constexpr unsigned kRenameExchange = 2;
  return syscall(SYS_renameat2, AT_FDCWD, a.c_str(), AT_FDCWD, b.c_str(),
                 kRenameExchange) == 0;
}

} // namespace

Result<MappedFile> MappedFile::open(const std::string &path) {
  // O_NONBLOCK keeps a named pipe from blocking the open.
  int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0)
    return systemError(text("cannot read '{}'", path));

  MappedFile file;
  Status status;
  struct stat info = {};
  if (fstat(descriptor, &info) != 0 || !S_ISREG(info.st_mode)) {
    status = error("cannot read '{}': it is not a regular file", path);
  } else if (size_t size = info.st_size; size > 0) {
    void *start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (start == MAP_FAILED) {
      status = systemError(text("cannot read '{}'", path));
    } else {
      file.size = size;
      file.start.reset(static_cast<char *>(start),
                       [size](char *mapped) { munmap(mapped, size); });
    }
  }
  close(descriptor);
  SW_TRY(status);
  return file;
}

void MappedFile::evict() const {
  if (size > 0)
    madvise(const_cast<char *>(start.get()), size, MADV_DONTNEED);
}

Result<std::string> readFile(const std::string &path) {
  SW_TRY_ASSIGN(MappedFile file, MappedFile::open(path));
  return std::string(file.contents());
}

Result<std::unique_ptr<OutputFile>>
OutputFile::create(const std::string &path) {
  struct stat info = {};
  bool exists = stat(path.c_str(), &info) == 0;
  if (exists && !S_ISREG(info.st_mode))
    return error("cannot write '{}': it is not a regular file", path);
  std::error_code code;
  std::string target = exists && fs::is_symlink(path, code)
                           ? fs::canonical(path, code).string()
                           : path;
  if (code)
    return error("cannot write '{}': {}", path, code.message());
  std::string staged = stagingPath(target);
  int descriptor =
      open(staged.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (descriptor < 0)
    return systemError(text("cannot write '{}'", path));
  if (exists)
    fchmod(descriptor, info.st_mode & 0777);
  return std::unique_ptr<OutputFile>(
      new OutputFile(target, staged, descriptor));
}

OutputFile::~OutputFile() {
  close(descriptor);
  if (!staged.empty())
    unlink(staged.c_str());
}

Status OutputFile::write(int64_t offset, std::string_view bytes) {
  while (!bytes.empty()) {
    ssize_t written = pwrite(descriptor, bytes.data(), bytes.size(), offset);
    if (written < 0 && errno == EINTR)
      continue;
    if (written < 0)
      return systemError(text("cannot write '{}'", path));
    bytes.remove_prefix(written);
    offset += written;
  }
  return {};
}

Status OutputFile::commit() {
  if (fsync(descriptor) != 0 || rename(staged.c_str(), path.c_str()) != 0)
    return systemError(text("cannot write '{}'", path));
  staged.clear();
  syncParentFolder(path);
  return {};
}

Status writeFile(const std::string &path, std::string_view contents) {
  SW_TRY_ASSIGN(std::unique_ptr<OutputFile> file, OutputFile::create(path));
  SW_TRY(file->write(0, contents));
  return file->commit();
}

bool isWithin(const std::string &path, const std::string &place) {
  // A trailing slash makes "a/b" a prefix of "a/b/c", and not of "a/bc".
  auto resolve = [](const std::string &given) {
    std::error_code code;
    return (fs::weakly_canonical(fs::absolute(given, code), code) / "")
        .string();
  };
  std::string prefix = place.empty() ? "" : resolve(place);
  return !path.empty() && !prefix.empty() && resolve(path).starts_with(prefix);
}

uint64_t drawUniqueNumber() {
  std::random_device random;
  return uint64_t{random()} << 32 | random();
}

std::string stagingPath(const std::string &path) {
  fs::path staged(path);
  return staged.replace_filename(text(".{}.{}.tmp", staged.filename().string(),
                                      toHex(drawUniqueNumber())));
}

Status swapFolderIn(const std::string &staged, const std::string &path) {
  if (rename(staged.c_str(), path.c_str()) != 0 &&
      !exchangePaths(staged, path)) {
    // The file system cannot exchange, so the old folder steps aside first.
    std::string aside = stagingPath(path);
    if (rename(path.c_str(), aside.c_str()) != 0)
      return systemError(text("cannot replace '{}'", path));
    if (rename(staged.c_str(), path.c_str()) != 0) {
      Status failure = systemError(text("cannot replace '{}'", path));
      rename(aside.c_str(), path.c_str());
      return failure;
    }
    rename(aside.c_str(), staged.c_str());
  }
  syncParentFolder(path);
  return {};
}

} // namespace shardwright::runtime
