#ifndef SHARDWRIGHT_RUNTIME_BUNDLE_ELEMENT_TYPE_H
#define SHARDWRIGHT_RUNTIME_BUNDLE_ELEMENT_TYPE_H

#include <cstdint>
#include <optional>
#include <string_view>

namespace shardwright::runtime {

/// A Bool is one byte that holds 0 or 1.
enum class ElementType : uint8_t {
  Bool,
  U8,
  I8,
  I16,
  I32,
  I64,
  F16,
  BF16,
  F32,
  F64
};

int64_t byteWidth(ElementType type);
bool isFloat(ElementType type);

/// "bool", "u8", "i8", ..., "bf16", "f32", "f64".
std::string_view toString(ElementType type);
std::optional<ElementType> parseElementType(std::string_view name);

} // namespace shardwright::runtime

#endif // SHARDWRIGHT_RUNTIME_BUNDLE_ELEMENT_TYPE_H
