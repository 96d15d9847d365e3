#include "codegen/independent_trips.h"

#include <algorithm>
#include <vector>

namespace hilo {
namespace {

bool CanRunBesideItself(const Command& command) {
  return command.As<KernelCommand>() || command.As<CopyCommand>() || command.As<MemsetCommand>() ||
         command.As<SequenceCommand>() || command.As<WhileCommand>() ||
         command.As<ConditionalCommand>();
}

// Whether each output is touched by one kernel, its update in place, and by no copy that buffer
// assignment has put around that.
bool CanShareOutputs(const Command& body, const std::vector<ShapedSlice>& outputs) {
  std::vector<int> users(outputs.size());
  const absl::Status all_can_run = Walk(body, [&](const Command& command) {
    if (!CanRunBesideItself(command)) return absl::CancelledError();  // Ends the walk.
    const BufferUses uses = command.buffer_uses();
    for (size_t i = 0; i < outputs.size(); ++i) {
      const auto touches = [&](const BufferUse& use) {
        return use.slice.Overlaps(outputs[i].slice);
      };
      users[i] += std::ranges::any_of(uses, touches);
    }
    return absl::OkStatus();
  });
  return all_can_run.ok() && std::ranges::all_of(users, [](int count) { return count == 1; });
}

}  // namespace

std::optional<IndependentTrips> FindIndependentTrips(std::span<const Carry> carries,
                                                     std::span<const ShapedSlice> slices,
                                                     const Command& body) {
  constexpr size_t kMostOutputs = 256;  // Each is compared with every use.
  IndependentTrips trips;
  for (size_t i = 0; i < carries.size(); ++i) {
    const Progression& progression = carries[i].progression;
    switch (carries[i].kind) {
      case Carry::Kind::kUnchanged: break;
      case Carry::Kind::kStack: trips.outputs.push_back(slices[i]); break;
      case Carry::Kind::kCounter:
        if (BitWidth(slices[i].shape.type()) < 8) return std::nullopt;
        trips.counters.push_back({slices[i], progression.first, progression.step});
        break;
      case Carry::Kind::kOther: return std::nullopt;
    }
  }
  if (trips.outputs.empty() || trips.outputs.size() > kMostOutputs ||
      !CanShareOutputs(body, trips.outputs)) {
    return std::nullopt;
  }
  return trips;
}

}  // namespace hilo
