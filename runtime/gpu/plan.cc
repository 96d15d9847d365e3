#include "runtime/gpu/plan.h"

#include <algorithm>
#include <array>

#include "absl/container/flat_hash_set.h"
#include "ir/status.h"
#include "runtime/commands/dependencies.h"
#include "runtime/gpu/stream_set.h"

namespace hilo::gpu {
namespace {

// The device starts on one batch while the host records or issues the next. Not measured.
constexpr size_t kMaxBatchNodes = 1024;

bool NeedsHost(const Command& command) {
  return command.As<WhileCommand>() || command.As<ConditionalCommand>() ||
         command.As<CustomCallCommand>() || command.As<CollectiveCommand>();
}

// The commands that need the host, or hold one that does.
absl::flat_hash_set<const Command*> FindUnrecordable(const Command& root) {
  absl::flat_hash_set<const Command*> unrecordable;
  const auto visit = [&](const Command& command) {
    const auto is_unrecordable = [&](const Command& c) { return unrecordable.contains(&c); };
    if (NeedsHost(command) || std::ranges::any_of(command.children, is_unrecordable)) {
      unrecordable.insert(&command);
    }
    return absl::OkStatus();
  };
  HILO_CHECK(Walk(root, visit, WalkOrder::kAfterChildren).ok());
  return unrecordable;
}

Dependencies DependenciesOf(const Batch& batch) {
  Command sequence;
  for (const Batch::Node& node : batch.nodes) {
    sequence.children.push_back({.kind = KernelCommand{.buffers = node.uses}});
  }
  return FindDependencies(sequence);
}

// A node goes to a stream whose last node is one of its predecessors, since that edge then needs no
// event. If there is no such stream, it goes to the one that has been idle longest.
void AssignStreams(Batch& batch) {
  const Dependencies dependencies = DependenciesOf(batch);
  using PerSlot = std::array<int32_t, kStreamsPerBatch>;
  PerSlot last;
  last.fill(-1);
  std::array<PerSlot, kStreamsPerBatch>
      awaited;  // The last node of each other slot that a slot waited for.
  awaited.fill(last);
  for (int32_t i = 0; i < std::ssize(batch.nodes); ++i) {
    Batch::Node& node = batch.nodes[i];
    node.slot = static_cast<int>(std::ranges::min_element(last) - last.begin());
    for (const int32_t before : dependencies[i]) {
      if (last[batch.nodes[before].slot] == before) node.slot = batch.nodes[before].slot;
    }
    for (auto before = dependencies[i].rbegin(); before != dependencies[i].rend(); ++before) {
      Batch::Node& predecessor = batch.nodes[*before];
      int32_t& known = awaited[node.slot][predecessor.slot];
      if (predecessor.slot == node.slot || known >= *before) continue;
      known = *before;
      node.waits.push_back(*before);
      predecessor.last_waiter = i;
    }
    last[node.slot] = i;
    batch.slots = std::max(batch.slots, node.slot + 1);
  }
}

void ListAllocations(Batch& batch) {
  for (const Batch::Node& node : batch.nodes) {
    for (const BufferUse& use : node.uses) batch.allocations.push_back(use.slice.allocation);
  }
  std::ranges::sort(batch.allocations);
  batch.allocations.erase(std::ranges::unique(batch.allocations).begin(), batch.allocations.end());
}

class Planner {
 public:
  Planner(const Command& root, absl::FunctionRef<bool(const MatmulCommand&)> use_blas)
      : use_blas_(use_blas), unrecordable_(FindUnrecordable(root)), sources_{&root} {}

  Plan Run() && {
    while (plan_.blocks.size() < sources_.size()) {
      plan_.blocks.push_back(PlanBlock(*sources_[plan_.blocks.size()]));
    }
    for (Batch& batch : plan_.batches) {
      AssignStreams(batch);
      ListAllocations(batch);
    }
    return std::move(plan_);
  }

 private:
  std::vector<HostAction> PlanBlock(const Command& source) {
    std::vector<HostAction> actions;
    absl::flat_hash_set<int32_t> in_flight;
    std::vector<const Command*> pending = {&source};
    while (!pending.empty()) {
      const Command& command = *pending.back();
      pending.pop_back();
      if (IsTransparent(command)) {
        for (size_t i = command.children.size(); i-- > 0;) pending.push_back(&command.children[i]);
      } else if (const auto* done = command.As<AsyncDoneCommand>()) {
        if (in_flight.erase(done->id) == 1) actions.push_back({.command = &command});
      } else if (unrecordable_.contains(&command)) {
        if (const auto* start = command.As<AsyncStartCommand>()) in_flight.insert(start->id);
        actions.push_back(
            {.command = &command, .first_child = static_cast<int32_t>(sources_.size())});
        for (const Command& child : command.children) sources_.push_back(&child);
      } else {
        AddToBatch(command, actions);
      }
    }
    return actions;
  }

  // Whether its children can stand in its place.
  bool IsTransparent(const Command& command) const {
    if (const auto* matmul = command.As<MatmulCommand>()) {
      return unrecordable_.contains(&command) || !use_blas_(*matmul);
    }
    return command.As<SequenceCommand>() ||
           (command.As<AsyncStartCommand>() && !unrecordable_.contains(&command));
  }

  void AddToBatch(const Command& command, std::vector<HostAction>& actions) {
    if (actions.empty() || actions.back().command != nullptr ||
        plan_.batches.back().nodes.size() == kMaxBatchNodes) {
      actions.push_back({.batch = static_cast<int32_t>(plan_.batches.size())});
      plan_.batches.emplace_back();
    }
    plan_.batches.back().nodes.push_back({&command, command.buffer_uses()});
  }

  absl::FunctionRef<bool(const MatmulCommand&)> use_blas_;
  const absl::flat_hash_set<const Command*> unrecordable_;
  std::vector<const Command*> sources_;  // Of each block, planned or yet to be.
  Plan plan_;
};

}  // namespace

Plan MakePlan(const Command& root, absl::FunctionRef<bool(const MatmulCommand&)> use_blas) {
  return Planner(root, use_blas).Run();
}

}  // namespace hilo::gpu
