#include "runtime/cpu/cycle_model.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "runtime/cpu/kernel_call.h"
#include "runtime/cpu/trip_memory.h"

namespace hilo {
namespace {

// Guesses, which were not measured.
constexpr double kCyclesPerCall = 30;
constexpr double kCyclesPerCustomCall = 10'000;
constexpr int64_t kTripsIfUnknown = 16;
constexpr double kCyclesPerPieceOfTrips = 4'000;  // The least that a thread takes at a time.
// A kernel that is split finds much of its operands in other cores' caches. A whole trip does not.
constexpr double kSlowdownOfSplitKernels = 1.2;
constexpr double kMostCycles = 1e30;  // Keeps nested loops finite.

// Programs use a loop, such as JAX's lax.map, to save memory. The other threads' copies of a trip's
// temporaries may take no more than this together.
constexpr int64_t kMostPrivateBytes = int64_t{512} << 20;

struct Cycles {
  double alone = 0;  // On one thread.
  double pooled = 0;
};

// The longest share: tasks cannot be divided.
double CyclesOfJob(double cycles, const Split& split) {
  if (split.threads <= 1) return cycles;
  const int64_t pieces = CeilDiv(split.tasks, split.grain);
  const auto longest = static_cast<double>(CeilDiv(pieces, split.threads));
  return cycles * longest / static_cast<double>(pieces) + CyclesToForkAndJoin(split.threads);
}

Split SplitTrips(const Command& loop, Cycles trip, int threads) {
  const WhileCommand& header = *loop.As<WhileCommand>();
  const int64_t trips = header.trip_count.value_or(0);
  const Split in_order = {.tasks = trips};
  if (!header.independent_trips || trips < 2 || threads == 1) return in_order;
  const double cycles = trip.alone * static_cast<double>(trips);
  const int64_t blocks = kMostPrivateBytes / std::max<int64_t>(TripMemory(loop).block_bytes(), 1);
  const int64_t worthy = ThreadsWorthUsing(cycles, threads);
  const Split at_once = {
      .tasks = trips,
      .grain = std::max<int64_t>(kCyclesPerPieceOfTrips / std::max(trip.alone, 1.0), 1),
      .threads = static_cast<int>(std::min({worthy, trips, 1 + blocks}))};
  const bool pays = CyclesOfJob(cycles, at_once) < trip.pooled * static_cast<double>(trips);
  return pays ? at_once : in_order;
}

Cycles CyclesOfLoop(const Command& loop, Cycles condition, Cycles trip, int threads) {
  const std::optional<int64_t> trip_count = loop.As<WhileCommand>()->trip_count;
  if (!trip_count) trip = {trip.alone + condition.alone, trip.pooled + condition.pooled};
  const auto trips = static_cast<double>(trip_count.value_or(kTripsIfUnknown));
  const Split split = SplitTrips(loop, trip, threads);
  const double alone = std::min(trip.alone * trips, kMostCycles);
  if (split.threads > 1) return {alone, CyclesOfJob(alone, split)};
  return {alone, std::min(trip.pooled * trips, kMostCycles)};
}

// Neighbouring async starts are taken to run side by side, if that is the faster.
Cycles CyclesOfSequence(const Command& sequence, std::span<const Cycles> children, int threads) {
  Cycles sum;
  Cycles started;
  double longest = 0;
  for (size_t i = 0; i < children.size(); ++i) {
    sum.alone += children[i].alone;
    if (sequence.children[i].As<AsyncStartCommand>()) {
      started = {started.alone + children[i].alone, started.pooled + children[i].pooled};
      longest = std::max(longest, children[i].alone);
      continue;
    }
    sum.pooled += children[i].pooled;
    if (!sequence.children[i].As<AsyncDoneCommand>()) continue;
    sum.pooled += std::min(started.pooled, std::max(longest, started.alone / threads));
    started = {};
    longest = 0;
  }
  return sum;
}

Cycles CyclesOf(const Command& command, std::span<const Cycles> children, int threads) {
  if (const std::optional<KernelCall> call = KernelCallOf(command, {})) {
    const double alone = static_cast<double>(call->cost) + kCyclesPerCall;
    const Split split = ChooseSplit(*call, threads);
    return {alone, split.threads > 1 ? CyclesOfJob(alone * kSlowdownOfSplitKernels, split) : alone};
  }
  if (command.As<CustomCallCommand>()) return {kCyclesPerCustomCall, kCyclesPerCustomCall};
  if (command.As<WhileCommand>()) return CyclesOfLoop(command, children[0], children[1], threads);
  if (command.As<SequenceCommand>()) return CyclesOfSequence(command, children, threads);
  const double weight =
      command.As<ConditionalCommand>() ? 1 / static_cast<double>(children.size()) : 1;
  Cycles sum;
  for (const Cycles& child : children) {
    sum = {sum.alone + weight * child.alone, sum.pooled + weight * child.pooled};
  }
  return sum;
}

Cycles CyclesOfTree(const Command& root, int threads) {
  std::vector<Cycles> finished;  // Of the commands whose parents are not.
  const auto visit = [&](const Command& command) {
    const size_t first = finished.size() - command.children.size();
    const Cycles own = CyclesOf(command, std::span(finished).subspan(first), threads);
    finished.resize(first);
    finished.push_back(own);
    return absl::OkStatus();
  };
  Walk(root, visit, WalkOrder::kAfterChildren).IgnoreError();
  return finished[0];
}

}  // namespace

double EstimateCycles(const Command& command, int threads) {
  return CyclesOfTree(command, threads).pooled;
}

Split SplitTrips(const Command& loop, int threads) {
  if (!loop.As<WhileCommand>()->independent_trips || threads == 1) return {};
  return SplitTrips(loop, CyclesOfTree(loop.children[1], threads), threads);
}

}  // namespace hilo
