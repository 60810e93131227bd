#include "shardwright/runtime/support/shared_object.h"

#include "shardwright/runtime/support/error.h"

#include <dlfcn.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace shardwright::runtime {

SharedObject::~SharedObject() {
  if (handle)
    dlclose(handle);
  // The loader knows a library by its descriptor's number, so one that it
  // keeps loaded must keep that number from being used again.
  if (void *kept = dlopen(path().c_str(), RTLD_LAZY | RTLD_NOLOAD))
    dlclose(kept);
  else if (descriptor >= 0)
    close(descriptor);
}

Status SharedObject::load(std::string_view code) {
  constexpr unsigned kCloseOnExec = 1;
  descriptor =
      static_cast<int>(syscall(SYS_memfd_create, "kernels", kCloseOnExec));
  do {
    ssize_t written =
        descriptor < 0 ? -1 : write(descriptor, code.data(), code.size());
    if (written < 0)
      return systemError("cannot copy it to memory");
    code.remove_prefix(written);
  } while (!code.empty());
  handle = dlopen(path().c_str(), RTLD_NOW | RTLD_LOCAL);
  return handle ? Status() : Status::failure(dlerror());
}

void *SharedObject::findAddress(const std::string &symbol) const {
  return dlsym(handle, symbol.c_str());
}

std::string SharedObject::path() const {
  return text("/proc/self/fd/{}", descriptor);
}

} // namespace shardwright::runtime
