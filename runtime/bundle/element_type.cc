#include "shardwright/runtime/bundle/element_type.h"

#include <array>

namespace shardwright::runtime {
namespace {

struct TypeInfo {
  std::string_view name;
  int64_t bytes;
};

/// In the order of ElementType.
constexpr std::array<TypeInfo, 10> kTypes = {{{"bool", 1},
                                              {"u8", 1},
                                              {"i8", 1},
                                              {"i16", 2},
                                              {"i32", 4},
                                              {"i64", 8},
                                              {"f16", 2},
                                              {"bf16", 2},
                                              {"f32", 4},
                                              {"f64", 8}}};

} // namespace

int64_t byteWidth(ElementType type) {
  return kTypes[static_cast<size_t>(type)].bytes;
}

bool isFloat(ElementType type) { return type >= ElementType::F16; }

std::string_view toString(ElementType type) {
  return kTypes[static_cast<size_t>(type)].name;
}

std::optional<ElementType> parseElementType(std::string_view name) {
  for (size_t i = 0; i < kTypes.size(); ++i)
    if (kTypes[i].name == name)
      return static_cast<ElementType>(i);
  return std::nullopt;
}

} // namespace shardwright::runtime
