#include "shardwright/runtime/cpu/onednn.h"

#include "shardwright/runtime/cpu/product.h"
#include "shardwright/runtime/support/error.h"

#include <oneapi/dnnl/dnnl_debug.h>

namespace shardwright::runtime::onednn {

/// Never destroyed, since programs may outlive the static destructors.
dnnl_engine_t engine() {
  static dnnl_engine_t instance = [] {
    dnnl_engine_t created = nullptr;
    dnnl_engine_create(&created, dnnl_cpu, 0);
    return created;
  }();
  return instance;
}

dnnl_data_type_t convert(ElementType type) {
  if (type == ElementType::F32)
    return dnnl_f32;
  return type == ElementType::BF16 ? dnnl_bf16 : dnnl_f16;
}

bool createAttributes(Attributes &attributes) {
  return dnnl_primitive_attr_create(attributes.out()) == dnnl_success &&
         dnnl_primitive_attr_set_scratchpad_mode(
             attributes, dnnl_scratchpad_mode_user) == dnnl_success;
}

bool Primitive::create(bool allowReference) {
  const char *implementation = nullptr;
  if (dnnl_primitive_desc_query(description, dnnl_query_impl_info_str, 0,
                                static_cast<void *>(&implementation)) !=
          dnnl_success ||
      (!allowReference && std::string_view(implementation).starts_with("ref")))
    return false;
  return dnnl_primitive_create(primitive.out(), description) == dnnl_success;
}

int64_t Primitive::countBytes(const_dnnl_memory_desc_t layout) {
  return alignScratch(static_cast<int64_t>(dnnl_memory_desc_get_size(layout)));
}

Status Primitive::run(std::initializer_list<Argument> arguments,
                      std::byte *scratch, std::string_view what) const {
  constexpr size_t kMaxArguments = 6;
  std::array<Handle<dnnl_memory_t, dnnl_memory_destroy>, kMaxArguments>
      memories;
  std::array<dnnl_exec_arg_t, kMaxArguments> bound = {};
  int count = 0;
  dnnl_status_t status = dnnl_success;
  auto bind = [&](const Argument &argument) {
    if (!argument.layout || status != dnnl_success)
      return;
    status = dnnl_memory_create(memories[count].out(), argument.layout,
                                engine(), const_cast<void *>(argument.data));
    bound[count] = {argument.role, memories[count]};
    ++count;
  };
  for (const Argument &argument : arguments)
    bind(argument);
  bind({DNNL_ARG_SCRATCHPAD, scratchLayout(), scratch});

  Handle<dnnl_stream_t, dnnl_stream_destroy> stream;
  if (status == dnnl_success)
    status = dnnl_stream_create(stream.out(), engine(), dnnl_stream_in_order);
  if (status == dnnl_success)
    status = dnnl_primitive_execute(primitive, stream, count, bound.data());
  if (status == dnnl_success)
    status = dnnl_stream_wait(stream);
  if (status != dnnl_success)
    return error("oneDNN failed in {}: {}", what, dnnl_status2str(status));
  return {};
}

} // namespace shardwright::runtime::onednn
