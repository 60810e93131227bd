#ifndef SHARDWRIGHT_RUNTIME_CPU_ONEDNN_H
#define SHARDWRIGHT_RUNTIME_CPU_ONEDNN_H

// What products and convolutions share of oneDNN. Its C API is used because the
// C++ one throws.

#include "shardwright/runtime/bundle/element_type.h"
#include "shardwright/runtime/support/status.h"

#include <oneapi/dnnl/dnnl.h>

#include <initializer_list>

namespace shardwright::runtime::onednn {

/// Owns a oneDNN object.
template <typename T, dnnl_status_t (*destroy)(T)>
class Handle {
public:
  Handle() = default;
  Handle(const Handle &) = delete;
  Handle &operator=(const Handle &) = delete;
  ~Handle() {
    if (object)
      destroy(object);
  }

  operator T() const { return object; }
  T *out() { return &object; }

private:
  T object = nullptr;
};

using Layout = Handle<dnnl_memory_desc_t, dnnl_memory_desc_destroy>;
using Attributes = Handle<dnnl_primitive_attr_t, dnnl_primitive_attr_destroy>;

dnnl_engine_t engine();

dnnl_data_type_t convert(ElementType type);

/// Makes attributes under which the caller provides the scratch memory.
bool createAttributes(Attributes &attributes);

struct Argument {
  int role = 0;
  /// Null if the primitive has no such argument.
  const_dnnl_memory_desc_t layout = nullptr;
  const void *data = nullptr;
};

class Primitive {
public:
  /// Where one of oneDNN's `*_primitive_desc_create` is to write.
  dnnl_primitive_desc_t *describe() { return description.out(); }

  /// Fails if only oneDNN's slow reference code fits, unless that is allowed.
  bool create(bool allowReference);

  /// In which the primitive takes the argument that has this role.
  const_dnnl_memory_desc_t getLayout(int role) const {
    return dnnl_primitive_desc_query_md(description, dnnl_query_exec_arg_md,
                                        role);
  }
  int64_t scratchBytes() const { return countBytes(scratchLayout()); }

  /// `what` names the work in an error.
  Status run(std::initializer_list<Argument> arguments, std::byte *scratch,
             std::string_view what) const;

  /// Rounded up to a multiple of kBufferAlignment.
  static int64_t countBytes(const_dnnl_memory_desc_t layout);

private:
  const_dnnl_memory_desc_t scratchLayout() const {
    return dnnl_primitive_desc_query_md(description, dnnl_query_scratchpad_md,
                                        0);
  }

  Handle<dnnl_primitive_desc_t, dnnl_primitive_desc_destroy> description;
  Handle<dnnl_primitive_t, dnnl_primitive_destroy> primitive;
};

} // namespace shardwright::runtime::onednn

#endif // SHARDWRIGHT_RUNTIME_CPU_ONEDNN_H
