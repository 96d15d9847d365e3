// Compares all that the commands of one platform write with what a reference computes.
#ifndef HILO_TOOLS_DEBUGGER_VALUES_COMPARE_PLATFORMS_H_
#define HILO_TOOLS_DEBUGGER_VALUES_COMPARE_PLATFORMS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/status/statusor.h"
#include "tools/debugger/values/watch.h"

namespace hilo::debug {

// One module, and the two ways to run it.
struct PlatformPair {
  FlatModule flat;
  run::Arguments arguments;
  run::Options tested;
  Executable executable;  // Of the input module, for `tested`.
  run::Options reference;
};

struct Difference {
  Instruction* instruction = nullptr;
  int64_t rank = 0;
  int64_t run = 0;  // As in WatchedValue.
  Int64s iterations;
  std::string command;
  Instructions outputs;
  std::string mismatch;  // How many elements differ, the first and the worst.
};

struct ValueComparison {
  std::optional<std::string> result_mismatch;  // Of the first rank that has one.
  int64_t rank_of_mismatch = 0;
  int64_t values = 0;  // That were compared.
  absl::flat_hash_set<const Instruction*> compared;
  std::optional<Difference> first;  // Beyond the request's bounds.
  // Those beyond RoundingBounds, in the order of the commands. Each instruction has at most one.
  std::vector<Difference> large;
};

// Holds at most about `memory_bytes` of values, and runs both platforms as often as that takes, and
// at least once for each rank.
absl::StatusOr<ValueComparison> CompareValues(PlatformPair& platforms, int64_t memory_bytes);

// FindMismatch, without the name that it gives to a lone array.
std::optional<std::string> FindArrayMismatch(const Literal& got, const Literal& want,
                                             const ErrorBounds& bounds);

}  // namespace hilo::debug

#endif  // HILO_TOOLS_DEBUGGER_VALUES_COMPARE_PLATFORMS_H_
