#ifndef SHARDWRIGHT_RUNTIME_SUPPORT_SHARED_OBJECT_H
#define SHARDWRIGHT_RUNTIME_SUPPORT_SHARED_OBJECT_H

#include "shardwright/runtime/support/status.h"

#include <string_view>

namespace shardwright::runtime {

/// A shared object loaded from memory. By its path, the loader would hand back
/// the old code of a bundle that has since been compiled again.
class SharedObject {
public:
  SharedObject() = default;
  SharedObject(const SharedObject &) = delete;
  SharedObject &operator=(const SharedObject &) = delete;
  ~SharedObject();

  Status load(std::string_view code);

  /// Null if there is no such symbol.
  template <typename FunctionPointer>
  FunctionPointer find(const std::string &symbol) const {
    return reinterpret_cast<FunctionPointer>(findAddress(symbol));
  }

private:
  void *findAddress(const std::string &symbol) const;
  std::string path() const;

  int descriptor = -1;
  void *handle = nullptr;
};

} // namespace shardwright::runtime

#endif // SHARDWRIGHT_RUNTIME_SUPPORT_SHARED_OBJECT_H
