#ifndef SHARDWRIGHT_RUNTIME_SUPPORT_ERROR_H
#define SHARDWRIGHT_RUNTIME_SUPPORT_ERROR_H

#include "shardwright/runtime/support/status.h"

#include <fmt/format.h>

namespace shardwright::runtime {

/// Formats in one place, so that callers do not instantiate the formatters.
std::string formatArguments(fmt::string_view format, fmt::format_args args);

template <typename... Args>
std::string text(fmt::format_string<Args...> format, Args &&...args) {
  return formatArguments(format.str, fmt::make_format_args(args...));
}

/// A failure with a formatted message.
template <typename... Args>
Status error(fmt::format_string<Args...> format, Args &&...args) {
  return Status::failure(
      formatArguments(format.str, fmt::make_format_args(args...)));
}

/// The failure "`action`: <what errno says>".
Status systemError(const std::string &action);

} // namespace shardwright::runtime

#endif // SHARDWRIGHT_RUNTIME_SUPPORT_ERROR_H
