#include "runtime/commands/dependencies.h"

#include <algorithm>
#include <map>
#include <utility>

#include "ir/status.h"

namespace hilo {
namespace {

// For every byte, the last command to write it and those that have read it since. A resource is
// one byte of an allocation that no program has.
class AccessHistory {
 public:
  // Adds to `waits` the earlier commands that this access conflicts with.
  void Record(const BufferSlice& slice, Access access, int32_t command,
              std::vector<int32_t>& waits) {
    if (slice.size == 0) return;
    const auto first = SplitAt({slice.allocation, slice.offset});
    const auto end = SplitAt({slice.allocation, slice.offset + slice.size});
    for (auto it = first; it != end; ++it) {
      Interval& interval = it->second;
      if (access != Access::kRead) {
        waits.insert(waits.end(), interval.readers.begin(), interval.readers.end());
      }
      // The readers wait for the writer, so a new writer that waits for them need not.
      const bool implied = access != Access::kRead && !interval.readers.empty();
      if (interval.writer >= 0 && !implied) waits.push_back(interval.writer);
      if (access == Access::kRead &&
          (interval.readers.empty() || interval.readers.back() != command)) {
        interval.readers.push_back(command);
      }
    }
    if (access != Access::kRead) {
      intervals_.erase(std::next(first), end);
      first->second = {.writer = command};
    }
  }

 private:
  using Position = std::pair<int32_t, int64_t>;
  struct Interval {
    int32_t writer = -1;
    std::vector<int32_t> readers;
  };
  using Intervals = std::map<Position, Interval>;  // Each lasts until the next begins.

  Intervals::iterator SplitAt(Position position) {
    const auto after = intervals_.lower_bound(position);
    if (after != intervals_.end() && after->first == position) return after;
    if (after == intervals_.begin()) return intervals_.emplace_hint(after, position, Interval());
    return intervals_.emplace_hint(after, position, std::prev(after)->second);
  }

  Intervals intervals_;
};

BufferSlice SliceOf(Resource resource) {
  return {.allocation = -1, .offset = static_cast<int64_t>(resource), .size = 1};
}

// Two collectives may be in flight together: every device starts them in the sequence's order.
Dependencies FindConflicts(const Command& sequence, bool with_resources) {
  Dependencies dependencies(sequence.children.size());
  AccessHistory history;
  for (int32_t i = 0; i < std::ssize(sequence.children); ++i) {
    std::vector<int32_t>& waits = dependencies[i];
    Walk(sequence.children[i], [&](const Command& command) {
      for (const BufferUse& use : command.buffer_uses()) {
        history.Record(use.slice, use.access, i, waits);
      }
      if (!with_resources) return absl::OkStatus();
      for (const ResourceUse& use : command.resource_uses()) {
        history.Record(SliceOf(use.resource), use.access, i, waits);
      }
      return absl::OkStatus();
    }).IgnoreError();
    std::ranges::sort(waits);
    waits.erase(std::ranges::unique(waits).begin(), waits.end());
    std::erase(waits, i);
  }
  return dependencies;
}

absl::Status VerifyAsyncInSequence(const Command& sequence) {
  const std::vector<Command>& commands = sequence.children;
  const auto is_async = [](const Command& command) {
    return command.As<AsyncStartCommand>() || command.As<AsyncDoneCommand>();
  };
  if (std::ranges::none_of(commands, is_async)) return absl::OkStatus();

  const Dependencies conflicts = FindConflicts(sequence, /*with_resources=*/false);
  std::map<int32_t, int32_t> start_by_id;
  std::vector<bool> in_flight(commands.size());
  for (int32_t i = 0; i < std::ssize(commands); ++i) {
    for (const int32_t earlier : conflicts[i]) {
      if (!in_flight[earlier]) continue;
      return InvalidArgument(commands[i].name, " conflicts with the body of ",
                             commands[earlier].name, ", which may still be running");
    }
    if (const auto* start = commands[i].As<AsyncStartCommand>()) {
      if (!start_by_id.emplace(start->id, i).second) {
        return InvalidArgument(commands[i].name, " reuses the id of a start that is not done");
      }
      in_flight[i] = true;
    } else if (const auto* done = commands[i].As<AsyncDoneCommand>()) {
      const auto node = start_by_id.extract(done->id);
      if (node.empty()) return InvalidArgument(commands[i].name, " has no start before it");
      in_flight[node.mapped()] = false;
    }
  }
  const auto unfinished = std::find(in_flight.begin(), in_flight.end(), true);
  if (unfinished == in_flight.end()) return absl::OkStatus();
  return InvalidArgument(commands[unfinished - in_flight.begin()].name, " has no done after it");
}

}  // namespace

Dependencies FindDependencies(const Command& sequence) {
  Dependencies dependencies = FindConflicts(sequence, /*with_resources=*/true);
  std::map<int32_t, int32_t> start_by_id;
  for (int32_t i = 0; i < std::ssize(sequence.children); ++i) {
    const Command& command = sequence.children[i];
    if (const auto* start = command.As<AsyncStartCommand>()) {
      start_by_id[start->id] = i;
    } else if (const auto* done = command.As<AsyncDoneCommand>()) {
      const auto found = start_by_id.find(done->id);
      if (found != start_by_id.end()) dependencies[i] = {found->second};
    }
  }
  return dependencies;
}

absl::Status VerifyAsync(const Command& root) {
  return Walk(root, [](const Command& command) {
    if (command.As<SequenceCommand>()) return VerifyAsyncInSequence(command);
    for (const Command& child : command.children) {
      if (child.As<AsyncStartCommand>() || child.As<AsyncDoneCommand>()) {
        return InvalidArgument(child.name, " is not in a sequence");
      }
    }
    return absl::OkStatus();
  });
}

}  // namespace hilo
