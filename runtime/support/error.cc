#include "shardwright/runtime/support/error.h"

#include <cerrno>
#include <system_error>

namespace shardwright::runtime {

std::string formatArguments(fmt::string_view format, fmt::format_args args) {
  return fmt::vformat(format, args);
}

Status systemError(const std::string &action) {
  return error("{}: {}", action, std::generic_category().message(errno));
}

} // namespace shardwright::runtime
