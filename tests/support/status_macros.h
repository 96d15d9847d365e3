// Assertions on absl::Status and absl::StatusOr.
#ifndef HILO_TESTS_SUPPORT_STATUS_MACROS_H_
#define HILO_TESTS_SUPPORT_STATUS_MACROS_H_

#include <string_view>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "ir/status.h"

namespace hilo {

inline const absl::Status& StatusOf(const absl::Status& status) { return status; }
template <typename T>
const absl::Status& StatusOf(const absl::StatusOr<T>& result) {
  return result.status();
}

testing::AssertionResult Succeeded(const absl::Status& status);
testing::AssertionResult FailedWith(const absl::Status& status, std::string_view words);

}  // namespace hilo

#define ASSERT_OK(...) ASSERT_TRUE(::hilo::Succeeded(::hilo::StatusOf(__VA_ARGS__)))
#define EXPECT_OK(...) EXPECT_TRUE(::hilo::Succeeded(::hilo::StatusOf(__VA_ARGS__)))
// The message of the error must hold `words`.
#define EXPECT_ERROR(result, words) EXPECT_TRUE(::hilo::FailedWith(::hilo::StatusOf(result), words))

#define ASSERT_OK_AND_ASSIGN(target, ...)                           \
  auto HILO_INTERNAL_PASTE(hilo_result_, __LINE__) = (__VA_ARGS__); \
  ASSERT_OK(HILO_INTERNAL_PASTE(hilo_result_, __LINE__));           \
  target = *std::move(HILO_INTERNAL_PASTE(hilo_result_, __LINE__))

#endif  // HILO_TESTS_SUPPORT_STATUS_MACROS_H_
