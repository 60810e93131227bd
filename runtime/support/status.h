#ifndef SHARDWRIGHT_RUNTIME_SUPPORT_STATUS_H
#define SHARDWRIGHT_RUNTIME_SUPPORT_STATUS_H

#include <optional>
#include <string>
#include <type_traits>
#include <utility>

namespace shardwright::runtime {

/// Success, or a message for the user that names the cause of a failure.
class [[nodiscard]] Status {
public:
  Status() = default;

  static Status failure(std::string message) {
    Status status;
    status.text = std::move(message);
    status.failed = true;
    return status;
  }

  bool ok() const { return !failed; }
  const std::string &message() const { return text; }

  /// Puts "`context`: " in front of a failure's message.
  Status within(const std::string &context) const {
    return ok() ? Status() : failure(context + ": " + text);
  }

private:
  std::string text;
  bool failed = false;
};

/// A value, or the failure that kept it from being made.
template <typename T>
class [[nodiscard]] Result {
public:
  Result(Status failure) : outcome(std::move(failure)) {}

  template <typename U>
    requires std::is_convertible_v<U, T>
  Result(U &&value) : value(std::in_place, std::forward<U>(value)) {}

  bool ok() const { return value.has_value(); }
  const Status &status() const { return outcome; }

  T &operator*() { return *value; }
  const T &operator*() const { return *value; }
  T *operator->() { return &*value; }
  const T *operator->() const { return &*value; }

private:
  Status outcome;
  std::optional<T> value;
};

} // namespace shardwright::runtime

/// Returns from the enclosing function if the Status `expression` failed.
#define SW_TRY(expression)                                                     \
  do {                                                                         \
    if (::shardwright::runtime::Status tried = (expression); !tried.ok())      \
      return tried;                                                            \
  } while (false)

/// Assigns the value of the Result `expression`, or returns its failure.
#define SW_TRY_ASSIGN(target, expression)                                      \
  SW_TRY_ASSIGN_VIA(SW_CONCAT(tried, __LINE__), target, expression)

// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define SW_TRY_ASSIGN_VIA(result, target, expression)                          \
  auto result = (expression);                                                  \
  if (!result.ok())                                                            \
    return result.status();                                                    \
  target = std::move(*result)
// NOLINTEND(bugprone-macro-parentheses)

#define SW_CONCAT(a, b) SW_CONCAT_EXPANDED(a, b)
#define SW_CONCAT_EXPANDED(a, b) a##b

#endif // SHARDWRIGHT_RUNTIME_SUPPORT_STATUS_H
