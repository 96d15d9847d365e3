#include "runtime/device/byte_size.h"

#include <charconv>
#include <cmath>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "ir/status.h"

namespace hilo {
namespace {

constexpr std::string_view kPrefixes = "KMGTPE";

std::optional<double> SizeOfUnit(std::string_view text) {
  const std::string unit = absl::AsciiStrToUpper(absl::StripAsciiWhitespace(ToAbsl(text)));
  if (unit.empty() || unit == "B") return 1;
  const size_t prefix = kPrefixes.find(unit[0]);
  if (prefix == std::string_view::npos) return std::nullopt;
  const std::string rest = unit.substr(1);
  if (rest == "B") return std::pow(1000.0, prefix + 1);
  if (rest.empty() || rest == "I" || rest == "IB") return std::pow(1024.0, prefix + 1);
  return std::nullopt;
}

}  // namespace

std::string FormatBytes(int64_t bytes) {
  if (bytes < 1024) return StrCat(bytes, bytes == 1 ? " byte" : " bytes");
  double value = static_cast<double>(bytes) / 1024;
  size_t prefix = 0;
  for (; value >= 1024; value /= 1024) ++prefix;
  return absl::StrFormat("%.1f %ciB", value, kPrefixes[prefix]);
}

absl::StatusOr<int64_t> ParseBytes(std::string_view text) {
  double number = 0;
  const char* end = text.data() + text.size();
  const auto [rest, error] = std::from_chars(text.data(), end, number, std::chars_format::fixed);
  const double bytes = number * SizeOfUnit({rest, end}).value_or(0);
  if (error != std::errc() || !(bytes >= 1 && bytes < 0x1p63)) {
    return InvalidArgument("'", text, "' is no positive size; write it as 4096, 512MiB or 8GiB");
  }
  return static_cast<int64_t>(bytes);
}

}  // namespace hilo
