#include "runtime/checks/check_log.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>

#include "absl/container/btree_map.h"
#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_format.h"
#include "ir/status.h"

namespace hilo {
namespace {

namespace record = check_record;
using Words = std::span<const uint64_t>;

// A key orders the finite values of a type as unsigned integers of 32 bits, or of 64 for f64: the
// middle of the range plus the code of the magnitude, or for a negative value one less, minus it.
double DecodeKey(ElementType type, uint64_t key) {
  const uint64_t middle = BitWidth(type) == 64 ? uint64_t{1} << 63 : uint64_t{1} << 31;
  return key >= middle ? DecodeFloat(type, key - middle) : -DecodeFloat(type, middle - 1 - key);
}

CheckEntry DecodeEntry(const CheckSite& site, int32_t number, Words record, int64_t i) {
  const int64_t size = record::EntryWords(site.kind, std::ssize(site.loops));
  const Words words = record.subspan(record::kHeaderWords + i * size, size);
  CheckEntry entry = {.site = number,
                      .iterations = {words.begin() + record::ValueWords(site.kind), words.end()}};
  if (site.kind == CheckKind::kChecksum) {
    entry.xor_word = static_cast<uint32_t>(words[record::kXor]);
    entry.hash = words[record::kHashXor] << 32 | static_cast<uint32_t>(words[record::kHashSum]);
    return entry;
  }
  entry.nan_count = static_cast<int64_t>(words[record::kNans]);
  entry.inf_count = static_cast<int64_t>(words[record::kInfinities]);
  entry.zero_count = static_cast<int64_t>(words[record::kZeros]);
  if (words[record::kGreatest] != 0) {
    const ElementType type = ComponentType(site.shape.type());
    const uint64_t all_ones = BitWidth(type) == 64 ? ~uint64_t{0} : ~uint32_t{0};
    entry.min = DecodeKey(type, words[record::kLeast] ^ all_ones);
    entry.max = DecodeKey(type, words[record::kGreatest]);
  }
  return entry;
}

// The entries may hold one run several times.
void DecodeFloatRecord(const CheckSite& site, int32_t number, Words record,
                       std::vector<CheckEntry>& entries) {
  const int64_t first = std::ssize(entries);
  for (int64_t i = 0; i < site.capacity; ++i) {
    const bool is_used = i < record::kFloatEntries
                             ? record[record::kRunOfEntry + i] != 0
                             : i - record::kFloatEntries < record[record::kRuns];
    if (is_used) entries.push_back(DecodeEntry(site, number, record, i));
  }
  const std::span added = std::span(entries).subspan(first);
  std::ranges::sort(added, {}, &CheckEntry::iterations);
  entries.resize(entries.size() - std::ranges::unique(added, {}, &CheckEntry::iterations).size());
}

void DecodeChecksumRecord(const CheckSite& site, int32_t number, Words record,
                          std::vector<CheckEntry>& entries) {
  const auto runs = static_cast<int64_t>(record[record::kRuns]);
  for (int64_t i = 0; i < std::min(runs, site.capacity); ++i) {
    entries.push_back(DecodeEntry(site, number, record, i));
  }
  if (runs <= site.capacity) return;
  entries.push_back({.site = number,
                     .iterations = entries.back().iterations,
                     .hash = record[record::kFolded],
                     .folded_runs = runs - site.capacity});
}

// `places` are those of entries, in the order of their sites, and in one trip of each of the
// `depth` outer loops. Within each loop at that depth, this groups them by trip.
void GroupByTrip(const CheckLog& log, std::span<size_t> places, size_t depth) {
  constexpr int64_t kNoLoop = -1;
  constexpr int64_t kFoldedTrip = std::numeric_limits<int64_t>::max();
  const auto loop_of = [&](size_t place) {
    const Int64s& loops = log.site(log.entries[place]).loops;
    return depth < loops.size() ? loops[depth] : kNoLoop;
  };
  for (auto begin = places.begin(), end = begin; begin != places.end(); begin = end) {
    const int64_t loop = loop_of(*begin);
    end = std::find_if(begin, places.end(), [&](size_t place) { return loop_of(place) != loop; });
    if (loop == kNoLoop) continue;
    absl::btree_map<int64_t, std::vector<size_t>> by_trip;
    for (auto place = begin; place != end; ++place) {
      const CheckEntry& entry = log.entries[*place];
      by_trip[entry.folded_runs > 0 ? kFoldedTrip : entry.iterations[depth]].push_back(*place);
    }
    for (auto& [trip, group] : by_trip) {
      if (trip != kFoldedTrip) GroupByTrip(log, group, depth + 1);
      begin = std::copy(group.begin(), group.end(), begin);
    }
  }
}

// Takes entries from the order of their sites to that of RunsBefore. Sorting the entries themselves
// by that function takes a good part of the time of a loop's checks.
void SortByTrips(CheckLog& log) {
  std::vector<size_t> sources(log.entries.size());  // For each place, where its entry is now.
  std::iota(sources.begin(), sources.end(), 0);
  GroupByTrip(log, sources, 0);
  for (size_t start = 0; start < sources.size(); ++start) {
    if (sources[start] == start) continue;
    CheckEntry first = std::move(log.entries[start]);
    size_t place = start;
    while (sources[place] != start) {
      log.entries[place] = std::move(log.entries[sources[place]]);
      place = std::exchange(sources[place], place);
    }
    log.entries[place] = std::move(first);
    sources[place] = place;
  }
}

}  // namespace

// Sites are numbered in the order of the program's text. Within a loop the trip counts for more.
bool RunsBefore(const std::vector<CheckSite>& sites, const CheckEntry& a, const CheckEntry& b) {
  const Int64s& a_loops = sites[a.site].loops;
  const Int64s& b_loops = sites[b.site].loops;
  for (size_t i = 0; i < std::min(a_loops.size(), b_loops.size()); ++i) {
    if (a_loops[i] != b_loops[i]) break;
    // What is folded comes after every entry of its outermost loop.
    if ((a.folded_runs > 0) != (b.folded_runs > 0)) return b.folded_runs > 0;
    if (a.folded_runs > 0) break;
    if (a.iterations[i] != b.iterations[i]) return a.iterations[i] < b.iterations[i];
  }
  return a.site < b.site;
}

absl::StatusOr<CheckLog> ReadCheckLog(
    std::shared_ptr<const std::vector<CheckSite>> sites,
    absl::FunctionRef<absl::Status(std::span<const LogRange>)> read) {
  int64_t small_end = 0;
  absl::flat_hash_map<int64_t, std::vector<uint64_t>> large;
  std::vector<const CheckSite*> large_sites;
  int64_t large_begin = std::numeric_limits<int64_t>::max();
  for (const CheckSite& site : *sites) {
    if (!record::IsSmall(site)) large_begin = std::min(large_begin, site.offset);
  }
  for (const CheckSite& site : *sites) {
    // A small record lies among the large ones if it shares its kernel with one of them.
    if (site.offset < large_begin) {
      small_end = std::max(small_end, site.offset + record::Bytes(site));
    } else if (large.try_emplace(site.offset, record::kHeaderWords).second) {
      large_sites.push_back(&site);
    }
  }
  std::vector<uint64_t> small(small_end / 8);
  std::vector<LogRange> ranges;
  if (!small.empty()) ranges.push_back({0, small});
  for (const CheckSite* site : large_sites) ranges.push_back({site->offset, large[site->offset]});
  HILO_RETURN_IF_ERROR(read(ranges));

  ranges.clear();
  for (const CheckSite* site : large_sites) {
    std::vector<uint64_t>& words = large[site->offset];
    const int64_t used = site->kind == CheckKind::kFloat
                             ? site->capacity
                             : std::min<uint64_t>(words[record::kRuns], site->capacity);
    words.resize(record::kHeaderWords +
                 used * record::EntryWords(site->kind, std::ssize(site->loops)));
    ranges.push_back({site->offset, words});
  }
  HILO_RETURN_IF_ERROR(read(ranges));

  CheckLog log = {.sites = std::move(sites)};
  const auto record_of = [&](const CheckSite& site) {
    const auto found = large.find(site.offset);
    return found != large.end() ? Words(found->second) : Words(small).subspan(site.offset / 8);
  };
  size_t most_entries = 0;
  for (const CheckSite& site : *log.sites) {
    most_entries +=
        std::min<uint64_t>(record_of(site)[record::kRuns], site.capacity) + record::kFloatEntries;
  }
  log.entries.reserve(most_entries);
  for (int32_t i = 0; i < std::ssize(*log.sites); ++i) {
    const CheckSite& site = (*log.sites)[i];
    const Words words = record_of(site);
    (site.kind == CheckKind::kFloat ? DecodeFloatRecord : DecodeChecksumRecord)(site, i, words,
                                                                                log.entries);
  }
  const auto order = [&](const CheckEntry& a, const CheckEntry& b) {
    return RunsBefore(*log.sites, a, b);
  };
  if (!std::ranges::is_sorted(log.entries, order)) SortByTrips(log);
  return log;
}

CheckLog CheckLog::Only(CheckKind kind) const {
  CheckLog result = {.sites = sites};
  std::ranges::copy_if(entries, std::back_inserter(result.entries),
                       [&](const CheckEntry& entry) { return site(entry).kind == kind; });
  return result;
}

std::string_view Name(CheckRole role) { return role == CheckRole::kInput ? "input" : "output"; }

std::string DescribeValues(CheckKind kind, const CheckEntry& entry) {
  if (entry.folded_runs > 0) {
    return absl::StrFormat("hash %016x over the next %d runs", entry.hash, entry.folded_runs);
  }
  if (kind == CheckKind::kChecksum) {
    return absl::StrFormat("xor %08x, hash %016x", entry.xor_word, entry.hash);
  }
  std::string text =
      StrCat(entry.nan_count, " NaN, ", entry.inf_count, " inf, ", entry.zero_count, " zero");
  if (entry.min && entry.max) StrAppend(text, ", finite from ", *entry.min, " to ", *entry.max);
  return text;
}

std::string Describe(const CheckLog& log, const CheckEntry& entry) {
  const CheckSite& site = log.site(entry);
  std::string text =
      StrCat(site.role, " ", site.buffer, " of ", site.command, " (", site.place.instruction);
  if (!site.place.call_stack.empty()) StrAppend(text, ", ", site.place.SourceLine());
  StrAppend(text, ") ", site.shape);
  if (!entry.iterations.empty()) StrAppend(text, " in trip ", StrJoin(entry.iterations));
  return StrCat(text, ": ", DescribeValues(site.kind, entry));
}

std::string DescribeNonFinite(const CheckLog& log, int64_t most) {
  std::string text;
  std::vector<bool> is_listed(log.sites->size());
  int64_t count = 0;
  for (const CheckEntry& entry : log.entries) {
    if (!entry.has_non_finite() || is_listed[entry.site]) continue;
    is_listed[entry.site] = true;
    if (++count <= most) StrAppend(text, "  ", Describe(log, entry), "\n");
  }
  if (count > most) StrAppend(text, "  and ", count - most, " more\n");
  return text;
}

}  // namespace hilo
