#ifndef SHARDWRIGHT_TESTS_RUNTIME_TESTING_H
#define SHARDWRIGHT_TESTS_RUNTIME_TESTING_H

#include "shardwright/runtime/support/status.h"

#include <filesystem>
#include <gtest/gtest.h>

namespace shardwright::runtime {

inline Status statusOf(const Status &status) { return status; }

template <typename T>
const Status &statusOf(const Result<T> &result) {
  return result.status();
}

inline testing::AssertionResult succeeds(const auto &outcome) {
  if (statusOf(outcome).ok())
    return testing::AssertionSuccess();
  return testing::AssertionFailure() << statusOf(outcome).message();
}

inline testing::AssertionResult failsWith(const auto &outcome,
                                          std::string_view part) {
  const Status &status = statusOf(outcome);
  if (!status.ok() && status.message().find(part) != std::string::npos)
    return testing::AssertionSuccess();
  return testing::AssertionFailure()
         << (status.ok() ? "it succeeded"
                         : "it failed with: " + status.message());
}

/// A new, empty folder for the running test.
inline std::filesystem::path testFolder() {
  const testing::TestInfo &test =
      *testing::UnitTest::GetInstance()->current_test_info();
  auto folder = std::filesystem::path(testing::TempDir()) /
                test.test_suite_name() / test.name();
  std::filesystem::remove_all(folder);
  std::filesystem::create_directories(folder);
  return folder;
}

} // namespace shardwright::runtime

#endif // SHARDWRIGHT_TESTS_RUNTIME_TESTING_H
