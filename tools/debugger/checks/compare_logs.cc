#include "tools/debugger/checks/compare_logs.h"

#include <algorithm>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "ir/status.h"

namespace hilo::debug {
namespace {

// A log that was saved beside float checks numbers its sites with theirs.
Int64s ChecksumSites(const CheckLog& log) {
  Int64s numbers;
  for (int64_t i = 0; i < std::ssize(*log.sites); ++i) {
    if ((*log.sites)[i].kind == CheckKind::kChecksum) numbers.push_back(i);
  }
  return numbers;
}

std::string Identify(const CheckLog& log, Int64Span numbers, size_t i) {
  if (i >= numbers.size()) return "nothing more";
  const CheckSite& site = (*log.sites)[numbers[i]];
  return StrCat(site.role, " ", site.buffer, " of ", site.command, " ", site.shape);
}

// For each site of `a`, the same site in `b`.
absl::StatusOr<Int64s> MatchSites(const CheckLog& a, const CheckLog& b) {
  const Int64s in_a = ChecksumSites(a);
  const Int64s in_b = ChecksumSites(b);
  Int64s partners(a.sites->size());
  for (size_t i = 0; i < std::max(in_a.size(), in_b.size()); ++i) {
    if (Identify(a, in_a, i) != Identify(b, in_b, i)) {
      return InvalidArgument("the logs are not of the same commands: one checks ",
                             Identify(a, in_a, i), " where the other checks ", Identify(b, in_b, i),
                             ". The module, platform and --check_filter must be the same; ",
                             "hilo-debug diverge compares two platforms");
    }
    partners[in_a[i]] = in_b[i];
  }
  return partners;
}

}  // namespace

absl::StatusOr<LogComparison> CompareLogs(const CheckLog& a, const CheckLog& b) {
  HILO_ASSIGN_OR_RETURN(const Int64s partners, MatchSites(a, b));
  LogComparison result;
  // An input that a loop does not change is checked once, long before its command runs.
  std::vector<bool> differs(a.sites->size());  // Of an input, now. Of an output, ever.
  absl::flat_hash_map<std::string, int64_t> differing_inputs;
  absl::flat_hash_set<std::string> has_differed;  // In an output.
  size_t i = 0;
  for (; i < std::min(a.entries.size(), b.entries.size()); ++i) {
    const CheckEntry& x = a.entries[i];
    const CheckEntry& y = b.entries[i];
    if (partners[x.site] != y.site || x.iterations != y.iterations) break;
    const CheckSite& site = a.site(x);
    const bool is_different = x.hash != y.hash || x.xor_word != y.xor_word;
    if (is_different && !result.first) result.first = i;
    if (site.role == CheckRole::kInput) {
      if (is_different != differs[x.site]) differing_inputs[site.command] += is_different ? 1 : -1;
      differs[x.site] = is_different;
    } else if (is_different && !differs[x.site]) {
      // An output that has differed before may be an input now, as an accumulator's is.
      if (!result.culprit && !has_differed.contains(site.command) &&
          differing_inputs[site.command] == 0) {
        result.culprit = i;
      }
      has_differed.insert(site.command);
      result.outputs.push_back(i);
      differs[x.site] = true;
    }
  }
  if (!result.first && i < std::max(a.entries.size(), b.entries.size())) result.first = i;
  return result;
}

}  // namespace hilo::debug
