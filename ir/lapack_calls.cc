#include "ir/lapack_calls.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "ir/status.h"

namespace hilo {
namespace {

using enum LapackRoutine;

// The names for real and for complex types, in the order of LapackRoutine.
constexpr std::pair<std::string_view, std::string_view> kNames[] = {
    {"trsm", "trsm"},   {"gtsv", "gtsv"},   {"potrf", "potrf"}, {"getrf", "getrf"},
    {"geqrf", "geqrf"}, {"geqp3", "geqp3"}, {"orgqr", "ungqr"}, {"ormqr", "unmqr"},
    {"gehrd", "gehrd"}, {"sytrd", "hetrd"}, {"syevd", "heevd"}, {"gesdd", "gesdd"},
    {"gesvd", "gesvd"}, {"gees", "gees"},   {"geev", "geev"},
};

struct LetterOption {
  LapackRoutine routine;
  std::string_view name;
  char LapackOptions::* field;
  std::string_view allowed;
};

constexpr LetterOption kLetterOptions[] = {
    {kTrsm, "diag", &LapackOptions::diag, "NU"},
    {kTrsm, "side", &LapackOptions::side, "LR"},
    {kTrsm, "trans_x", &LapackOptions::trans_x, "NTC"},
    {kTrsm, "uplo", &LapackOptions::uplo, "LU"},
    {kPotrf, "uplo", &LapackOptions::uplo, "LU"},
    {kSytrd, "uplo", &LapackOptions::uplo, "LU"},
    {kSyevd, "mode", &LapackOptions::mode, "NV"},
    {kSyevd, "uplo", &LapackOptions::uplo, "LU"},
    {kGesdd, "mode", &LapackOptions::mode, "ASN"},
    {kGesvd, "mode", &LapackOptions::mode, "ASN"},
    {kGees, "mode", &LapackOptions::mode, "NV"},
    {kGees, "sort", &LapackOptions::sort, "N"},
    {kGeev, "compute_left", &LapackOptions::compute_left, "NV"},
    {kGeev, "compute_right", &LapackOptions::compute_right, "NV"},
};

struct IntegerOption {
  LapackRoutine routine;
  std::string_view name;
  int64_t LapackOptions::* field;
};

constexpr IntegerOption kIntegerOptions[] = {
    {kOrmqr, "left", &LapackOptions::left},
    {kOrmqr, "transpose", &LapackOptions::transpose},
    {kGehrd, "high", &LapackOptions::high},
    {kGehrd, "low", &LapackOptions::low},
};

using Dictionary = absl::flat_hash_map<std::string, int64_t>;

// The integers and booleans of a dictionary in MLIR's syntax: {left = true, uplo = 76 : ui8}.
Dictionary ParseDictionary(const std::string& text) {
  Dictionary entries;
  for (const absl::string_view entry : absl::StrSplit(text, absl::ByAnyChar("{,}"))) {
    const std::pair<absl::string_view, absl::string_view> sides = absl::StrSplit(entry, '=');
    const std::string name(absl::StripAsciiWhitespace(sides.first));
    const absl::string_view value =
        absl::StripAsciiWhitespace(sides.second.substr(0, sides.second.find(':')));
    if (value == "true" || value == "false") entries.emplace(name, value == "true");
    if (int64_t number = 0; absl::SimpleAtoi(value, &number)) entries.emplace(name, number);
  }
  return entries;
}

absl::StatusOr<int64_t> LookUp(const Dictionary& entries, std::string_view name) {
  const auto found = entries.find(std::string(name));
  if (found == entries.end()) {
    return InvalidArgument("backend_config has no attribute '", name, "'");
  }
  return found->second;
}

}  // namespace

absl::StatusOr<LapackOptions> ParseLapackOptions(LapackRoutine routine,
                                                 std::string_view backend_config) {
  const Dictionary entries = ParseDictionary(std::string(backend_config));
  LapackOptions options;
  for (const LetterOption& option : kLetterOptions) {
    if (option.routine != routine) continue;
    HILO_ASSIGN_OR_RETURN(const int64_t code, LookUp(entries, option.name));
    if (std::ranges::count(option.allowed, code) == 0) {
      return InvalidArgument("attribute '", option.name, "' is ", code,
                             ", but must be the code of one of the letters ", option.allowed);
    }
    options.*option.field = static_cast<char>(code);
  }
  for (const IntegerOption& option : kIntegerOptions) {
    if (option.routine != routine) continue;
    HILO_ASSIGN_OR_RETURN(options.*option.field, LookUp(entries, option.name));
  }
  return options;
}

std::string ToBackendConfig(LapackRoutine routine, const LapackOptions& options) {
  std::string text;
  const auto add = [&](std::string_view name, int64_t value, std::string_view type) {
    StrAppend(text, text.empty() ? "" : ", ", name, " = ", value, " : ", type);
  };
  for (const LetterOption& option : kLetterOptions) {
    if (option.routine == routine) add(option.name, options.*option.field, "ui8");
  }
  for (const IntegerOption& option : kIntegerOptions) {
    if (option.routine == routine) add(option.name, options.*option.field, "i32");
  }
  return StrCat("{", text, "}");
}

char LapackPrefix(ElementType type) {
  if (IsComplex(type)) return type == ElementType::kC64 ? 'c' : 'z';
  return type == ElementType::kF32 ? 's' : 'd';
}

std::string_view LapackName(LapackRoutine routine, ElementType type) {
  const auto& [real, complex] = kNames[static_cast<size_t>(routine)];
  return IsComplex(type) ? complex : real;
}

std::string LapackTarget(LapackRoutine routine, ElementType type) {
  return StrCat("lapack_", LapackPrefix(type), LapackName(routine, type), "_ffi");
}

std::optional<LapackRoutine> LapackRoutineOf(const Instruction& instruction) {
  if (!instruction.is(Opcode::kCustomCall) || instruction.operand_count() == 0) return std::nullopt;
  const ElementType type = instruction.operand(0)->shape().type();
  if (std::ranges::count(kLapackTypes, type) == 0) return std::nullopt;
  for (size_t i = 0; i < std::size(kNames); ++i) {
    const auto routine = static_cast<LapackRoutine>(i);
    if (instruction.Get(attr::kCustomCallTarget) == LapackTarget(routine, type)) return routine;
  }
  return std::nullopt;
}

}  // namespace hilo
