// What the checker kernels found in one run.
#ifndef HILO_RUNTIME_CHECKS_CHECK_LOG_H_
#define HILO_RUNTIME_CHECKS_CHECK_LOG_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "runtime/checks/check_site.h"

namespace hilo {

struct CheckEntry {
  int32_t site = 0;
  Int64s iterations;  // The trip of each enclosing loop, outermost first.

  // A float check. A complex element counts as its two parts.
  int64_t nan_count = 0;
  int64_t inf_count = 0;
  int64_t zero_count = 0;
  std::optional<double> min;  // Of the finite values.
  std::optional<double> max;

  // A checksum.
  uint32_t xor_word = 0;
  uint64_t hash = 0;
  // If not 0, the entry stands for this many further runs of the site, for which the log had no
  // room. `hash` covers them all, in order; `iterations` are those of the last run that had room.
  int64_t folded_runs = 0;

  bool has_non_finite() const { return nan_count > 0 || inf_count > 0; }
  bool operator==(const CheckEntry&) const = default;
};

struct CheckLog {
  std::shared_ptr<const std::vector<CheckSite>> sites;
  std::vector<CheckEntry> entries;  // In the order of the program.

  const CheckSite& site(const CheckEntry& entry) const { return (*sites)[entry.site]; }
  CheckLog Only(CheckKind kind) const;

  // The bytes of a file, with a format version. Load refuses a damaged or newer one.
  absl::StatusOr<std::string> Save() const;
  static absl::StatusOr<CheckLog> Load(std::string_view bytes);
  static bool IsLog(std::string_view bytes);  // By its first bytes.
};

// The order of the program.
bool RunsBefore(const std::vector<CheckSite>& sites, const CheckEntry& a, const CheckEntry& b);

// Decodes the records in a device's memory. `read` copies ranges of the log's allocation, each to
// where it says; it is asked only for what is in use.
struct LogRange {
  int64_t offset = 0;
  std::span<uint64_t> words;
};
absl::StatusOr<CheckLog> ReadCheckLog(
    std::shared_ptr<const std::vector<CheckSite>> sites,
    absl::FunctionRef<absl::Status(std::span<const LogRange>)> read);

std::string_view Name(CheckRole role);  // "input"

// "2 NaN, 0 inf, 0 zero, finite from -1 to 3.5"
std::string DescribeValues(CheckKind kind, const CheckEntry& entry);

// "output 0 of fusion.3 (log.7, train.py:41) f32[8] in trip 37: 2 NaN, 0 inf, ..."
std::string Describe(const CheckLog& log, const CheckEntry& entry);

// An indented line for each of the first `most` buffers that held a NaN or an infinity, at the
// first trip in which it did. Empty if there is none.
std::string DescribeNonFinite(const CheckLog& log, int64_t most);

}  // namespace hilo

#endif  // HILO_RUNTIME_CHECKS_CHECK_LOG_H_
