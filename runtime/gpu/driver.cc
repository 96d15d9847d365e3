#include "runtime/gpu/driver.h"

#include <algorithm>
#include <array>
#include <cstdio>

#include "absl/strings/cord.h"
#include "absl/strings/numbers.h"
#include "ir/str_cat.h"

namespace hilo::gpu {
namespace {

constexpr char kCodePayload[] = "hilo/driver-code";

}  // namespace

absl::Status DriverError(ErrorCode code, std::string_view text) {
  absl::Status status(code == ErrorCode::kOutOfMemory ? absl::StatusCode::kResourceExhausted
                                                      : absl::StatusCode::kInternal,
                      ToAbsl(text));
  status.SetPayload(kCodePayload, absl::Cord(ToAbsl(StrCat(static_cast<int32_t>(code)))));
  return status;
}

ErrorCode CodeOf(const absl::Status& status) {
  if (status.ok()) return ErrorCode::kSuccess;
  const auto payload = status.GetPayload(kCodePayload);
  int32_t code = 0;
  if (!payload || !absl::SimpleAtoi(std::string(*payload), &code)) return ErrorCode::kUnknown;
  return static_cast<ErrorCode>(code);
}

absl::Status Annotate(const absl::Status& status, std::string_view before, std::string_view after) {
  if (status.ok()) return status;
  absl::Status annotated(status.code(), StrCat(before, status.message(), after));
  if (auto code = status.GetPayload(kCodePayload)) {
    annotated.SetPayload(kCodePayload, *std::move(code));
  }
  return annotated;
}

absl::Status Advise(const absl::Status& status, std::string_view advice) {
  return Annotate(status, "", StrCat("\n  note: ", advice));
}

bool IsSticky(const absl::Status& status) {
  constexpr std::array kSticky = {226, 700, 702, 710, 714, 715, 716, 717, 718, 719, 721, 810, 911};
  return std::ranges::find(kSticky, static_cast<int32_t>(CodeOf(status))) != kSticky.end();
}

void ReportTeardown(const absl::Status& status) {
  if (status.ok() || IsSticky(status) || CodeOf(status) == ErrorCode::kProcessExiting) return;
  std::fprintf(stderr, "warning: releasing a GPU resource: %s\n",
               std::string(status.message()).c_str());
}

}  // namespace hilo::gpu
