#include "runtime/cpu/side_by_side.h"

#include <algorithm>

#include "runtime/cpu/cycle_model.h"
#include "runtime/cpu/kernel_call.h"

namespace hilo {
namespace {

// In cycles, as kCostPerThread is. It is an estimate, and was not measured.
constexpr int64_t kCostToJoinGroup = 2'500;
// For each thread. It bounds a search, which starts again at the next command if it fails.
constexpr int64_t kMostCommandsSearched = 16;

int32_t SearchLimit(std::span<const Command> commands, int32_t first, int threads) {
  return static_cast<int32_t>(
      std::min(std::ssize(commands), first + kMostCommandsSearched * std::max(threads, 16)));
}

// A custom call need not be safe beside another, and a collective must not wait behind a task.
bool StartsPlainWork(const Command& command) {
  const auto refuse_others = [&](const Command& inner) {
    const bool is_other =
        inner.As<CustomCallCommand>() || inner.As<CollectiveCommand>() || inner.As<CheckCommand>();
    return is_other ? absl::CancelledError() : absl::OkStatus();  // Ends the walk.
  };
  return command.As<AsyncStartCommand>() && Walk(command, refuse_others).ok();
}

}  // namespace

bool CanJoinKernelGroup(const Command& command, int threads) {
  const std::optional<KernelCall> call = KernelCallOf(command, {});
  return threads > 1 && call && call->tasks > 0 && call->cost >= kCostToJoinGroup &&
         ChooseSplit(*call, threads).threads == 1;
}

std::optional<int32_t> FindKernelGroup(std::span<const Command> commands, int32_t first,
                                       const Dependencies& dependencies, int threads) {
  const int32_t limit =
      std::min<int64_t>(std::ssize(commands), first + kMostCommandsSearched * threads);
  int64_t saved = 0;  // The cycles of all but the largest kernel.
  int64_t largest = 0;
  int32_t end = first;
  for (; end < limit && CanJoinKernelGroup(commands[end], threads); ++end) {
    if (!dependencies[end].empty() && dependencies[end].back() >= first) break;
    const int64_t cost = KernelCallOf(commands[end], {})->cost;
    saved += std::min({cost, largest, kCostPerThread});
    largest = std::max(cost, largest);
  }
  return saved >= kCostPerThread ? std::optional(end) : std::nullopt;
}

std::optional<AsyncGroup> FindAsyncGroup(std::span<const Command> commands, int32_t first,
                                         const Dependencies& dependencies, int threads) {
  if (threads == 1 || !StartsPlainWork(commands[first])) return std::nullopt;
  AsyncGroup group = {{first}, first + 1};
  const auto is_member = [&](int32_t i) { return std::ranges::binary_search(group.starts, i); };
  for (const int32_t limit = SearchLimit(commands, first, threads); group.end < limit;
       ++group.end) {
    if (std::ranges::any_of(dependencies[group.end], is_member)) break;
    if (StartsPlainWork(commands[group.end])) group.starts.push_back(group.end);
  }
  if (group.starts.size() < 2) return std::nullopt;
  double in_turn = 0;
  double total = 0;
  double longest = 0;
  for (const int32_t start : group.starts) {
    const double alone = EstimateCycles(commands[start], 1);
    in_turn += EstimateCycles(commands[start], threads);
    total += alone;
    longest = std::max(longest, alone);
  }
  const double at_once = std::max(longest, total / threads) + kCostPerThread;
  return at_once < in_turn ? std::optional(group) : std::nullopt;
}

}  // namespace hilo
