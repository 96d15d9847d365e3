#include "tools/debugger/values/unfuse.h"

#include <algorithm>
#include <cstddef>
#include <string>

#include "ir/builder.h"
#include "ir/status.h"
#include "ir/worklist.h"
#include "passes/expand/layouts.h"
#include "tools/debugger/values/flat_module.h"

namespace hilo::debug {
namespace {

using enum Opcode;

constexpr char kRelayTarget[] = "hilo.relay";

// The integer scalars from which a loop's start, its next carries or its condition are computed.
UniqueWorklist<const Instruction*> FindCounters(const Instructions& all) {
  UniqueWorklist<const Instruction*> counters;
  const auto push = [&](const Instruction* x) {
    const Shape& shape = x->shape();
    if (x->is(kTuple) || (shape.is_scalar() && !IsFloat(ComponentType(shape.type())))) {
      counters.Push(x);
    }
  };
  for (const Instruction* loop : all) {
    if (!loop->is(kWhile)) continue;
    push(loop->operand(0));
    push(loop->while_condition()->root());
    push(loop->while_body()->root());
  }
  while (const Instruction* counter = counters.Pop()) {
    for (const Instruction* operand : counter->operands()) push(operand);
  }
  return counters;
}

// A tuple is relayed only where one kernel makes it, as that of a sort.
bool CanBeRelayed(const Instruction& instruction) {
  if (!instruction.shape().is_tuple()) return instruction.shape().is_array();
  return CallsKernelComputations(instruction.opcode()) || instruction.is(kTopK);
}

// The number keeps the relays of equal values from being merged. The users of a counter do not read
// from its relay, so that trip counts stay known, and a side effect keeps that relay alive.
void AddRelay(Instruction& instruction, int64_t number, bool is_counter) {
  Instruction* relay = Builder(instruction)
                           .Make(kCustomCall, instruction.shape(), {&instruction},
                                 {{attr::kCustomCallTarget, std::string(kRelayTarget)},
                                  {attr::kBackendConfig, StrCat(number)}});
  relay->StandInFor(instruction);
  if (is_counter) {
    relay->Set(attr::kCustomCallHasSideEffect, true);
  } else {
    instruction.ReplaceAllUsesWith(relay);
  }
}

absl::Status Relay(const CustomCallArguments& call) {
  const auto shape_of = &ArrayView::shape;
  if (!std::ranges::equal(call.operands, call.results, {}, shape_of, shape_of)) {
    return InvalidArgument("the target is reserved for hilo-debug");
  }
  for (size_t i = 0; i < call.results.size(); ++i) {
    std::copy_n(static_cast<const std::byte*>(call.operands[i].data),
                call.results[i].shape.byte_size(), static_cast<std::byte*>(call.results[i].data));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::unique_ptr<Module>> Unfuse(
    const Module& module, absl::FunctionRef<bool(const Instruction&)> is_chosen) {
  // A custom call would store its result in the layout of its shape.
  const std::unique_ptr<Module> row_major = module.Clone();
  HILO_RETURN_IF_ERROR(DropLayouts(*row_major).status());
  HILO_ASSIGN_OR_RETURN(const FlatModule flat, FlatModule::Create(*row_major));
  const UniqueWorklist<const Instruction*> counters = FindCounters(flat.instructions());
  int64_t relays = 0;
  for (Instruction* instruction : flat.instructions()) {
    if (is_chosen(*instruction) && CanBeRelayed(*instruction)) {
      AddRelay(*instruction, relays++, counters.WasPushed(instruction));
    }
  }
  return flat.module().Clone();
}

absl::Status RegisterRelay(Platform platform, CustomCallRegistry& custom_calls) {
  return custom_calls.RegisterHostCall(kRelayTarget, platform, Relay);
}

}  // namespace hilo::debug
