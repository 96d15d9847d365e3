// The layout of the check log in device memory. The checker kernels, the pass that inserts them and
// the log's reader all rely on it.
//
// A *site* is one check of one buffer of one command. Each site has a record of its own, so checks
// never wait for each other, and no site can crowd out another. A record is made of 64-bit words:
//
//   | header: run count, partial sums | entry 0: values, trips | entry 1 | ... |
//
// The blocks of a launch add their parts to the header's sums. The last block to finish moves the
// sums into an entry. In a loop a site runs many times, and keeps these entries:
//
//   float check   the first run with a NaN, the first with an infinity, the last, and then up to
//                 kHistoryEntries runs that are spread evenly over all
//   checksum      an entry for each of the first `capacity` runs; later ones are folded into one
#ifndef HILO_RUNTIME_CHECKS_CHECK_SITE_H_
#define HILO_RUNTIME_CHECKS_CHECK_SITE_H_

#include <cstdint>
#include <string>

#include "ir/source_place.h"
#include "runtime/commands/command.h"

namespace hilo {

enum class CheckRole : uint8_t { kInput, kOutput };

// One check of one buffer of one command.
struct CheckSite {
  CheckKind kind = CheckKind::kFloat;
  CheckRole role = CheckRole::kOutput;
  int32_t buffer = 0;  // Its place among the command's inputs, or its outputs.
  Shape shape;
  std::string command;
  // The instruction whose value an output is, or else one that the command works for. A stored log
  // keeps only the innermost frame of its call stack.
  SourcePlace place;
  // For each enclosing loop, outermost first, the number of the first site within it. An input
  // that a loop does not change is checked before it, and so is not within it.
  Int64s loops;

  // The record, in the log's allocation. An input that has not changed since another site checked
  // it shares that site's record.
  int64_t offset = 0;
  int64_t capacity = 0;
};

namespace check_record {

// The header. Only these words need to be zero before a run.
inline constexpr int kFinishedTasks = 0;  // Of the launch under way.
inline constexpr int kRuns = 1;
inline constexpr int kSums = 2;    // ValueWords() of them.
inline constexpr int kFolded = 7;  // Checksum: a hash of the runs beyond the capacity.
// Float check: which run each of the three entries holds, from 1, or 0 for none.
inline constexpr int kRunOfEntry = 7;
inline constexpr int kHeaderWords = 10;

// An entry has the values, and then the trip of each enclosing loop. For floats, kLeast and
// kGreatest are ordered keys (see runtime/checks/check_log.cc), the first with its bits flipped, so
// that both grow from 0.
enum FloatValue : uint8_t { kNans, kInfinities, kZeros, kLeast, kGreatest };
enum ChecksumValue : uint8_t { kXor, kHashSum, kHashXor };
enum FloatEntry : uint8_t { kFirstNan, kFirstInfinity, kLast };
inline constexpr int64_t kFloatEntries = 3;
// The history keeps every s-th run, where s is the least power of two for which they fit. Run r,
// from 0, goes to place r % kHistoryEntries. Since that number is odd, a run replaces exactly one
// of those that the last doubling of s has left out.
inline constexpr int64_t kHistoryEntries = 31;

constexpr int ValueWords(CheckKind kind) { return kind == CheckKind::kFloat ? 5 : 3; }
constexpr int64_t EntryWords(CheckKind kind, int64_t loops) { return ValueWords(kind) + loops; }
inline int64_t Bytes(const CheckSite& site) {
  return 8 * (kHeaderWords + site.capacity * EntryWords(site.kind, std::ssize(site.loops)));
}

// Small records come first in the log, so that one command clears them and one transfer reads them.
inline bool IsSmall(const CheckSite& site) { return Bytes(site) <= 4096; }

}  // namespace check_record
}  // namespace hilo

#endif  // HILO_RUNTIME_CHECKS_CHECK_SITE_H_
