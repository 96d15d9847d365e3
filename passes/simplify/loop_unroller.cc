#include "passes/simplify/loop_unroller.h"

#include <algorithm>
#include <optional>

#include "passes/simplify/control_flow_inlining.h"
#include "passes/simplify/inliner.h"
#include "passes/simplify/trip_count.h"

namespace hilo {
namespace {

// A table of this size, such as threefry's rotations, is picked apart at compile time.
constexpr int64_t kTableElements = 16;

bool IsPointwise(const Instruction* instruction) {
  switch (instruction->opcode()) {
    case Opcode::kBitcastConvert:
    case Opcode::kBroadcast:
    case Opcode::kConstant:
    case Opcode::kCopy:
    case Opcode::kGetTupleElement:
    case Opcode::kIota:
    case Opcode::kParameter:
    case Opcode::kReshape:
    case Opcode::kTuple: return true;
    case Opcode::kConcatenate:
    case Opcode::kDynamicSlice:
    case Opcode::kSlice: return instruction->shape().element_count() <= kTableElements;
    default: return IsElementwise(instruction->opcode());
  }
}

bool Pays(const Computation& body, int64_t trips, const UnrollOptions& options) {
  if (trips > options.most_trips) return false;
  return trips <= 1 || (body.instruction_count() <= options.most_instructions / trips &&
                        std::ranges::all_of(body.PostOrder(), IsPointwise));
}

}  // namespace

absl::StatusOr<bool> UnrollLoops(Module& module, const UnrollOptions& options) {
  const auto unroll = [&](const Instruction& loop, Instructions& added) -> Instruction* {
    const std::optional<int64_t> trips = KnownTripCount(loop);
    if (!trips || !Pays(*loop.while_body(), *trips, options)) return nullptr;
    Instruction* state = loop.operand(0);
    for (int64_t trip = 0; trip < *trips; ++trip) {
      state = InlineComputation(*loop.while_body(), {state}, loop, &added);
    }
    return state;
  };
  return InlineControlFlow(module, Opcode::kWhile, unroll);
}

}  // namespace hilo
