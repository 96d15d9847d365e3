#include "passes/expand/markers.h"

#include "ir/status.h"
#include "passes/expand/expander.h"

namespace hilo {
namespace {

using enum Opcode;

bool IsMarker(const Instruction& instruction) {
  const Opcode opcode = instruction.opcode();
  return opcode == kDomain || opcode == kAddDependency || opcode == kCopyDone ||
         opcode == kGetDimensionSize;
}

Instruction* ExpandMarker(Builder& b, const Instruction& marker) {
  Instruction* x = marker.operand(0);
  if (marker.is(kGetDimensionSize)) {
    return b.Integer(marker.shape().type(), x->shape().dimension(marker.dimensions()[0]));
  }
  if (!marker.is(kCopyDone)) return x;
  x->DropControlEdges();  // Or the start would outlive its done.
  return b.Make(kCopy, {x->operand(0)});
}

Instruction* ExpandAnnotation(Builder& b, const Instruction& call) {
  const bool is_bare = call.operand_count() == 1 && call.operand(0)->shape() == call.shape();
  return is_bare ? call.operand(0) : b.Tuple(call.operands());
}

Instruction* ExpandAllocation(Builder& b, const Instruction& call) { return b.Zeros(call.shape()); }

// Nothing may stand between a start and its done, so an update is removed rather than replaced.
bool RemoveAsyncUpdates(Module& module) {
  bool changed = false;
  for (Computation* computation : module.PostOrder()) {
    for (Instruction* update : computation->PostOrder()) {
      if (!update->is(kAsyncUpdate)) continue;
      update->ReplaceAllUsesWith(update->operand(0));
      computation->Remove(update);
      changed = true;
    }
  }
  return changed;
}

}  // namespace

absl::StatusOr<bool> RemoveMarkers(Module& module) {
  HILO_ASSIGN_OR_RETURN(const bool annotations,
                        ExpandEach(module, BuiltinCall::kIdentity, ExpandAnnotation));
  HILO_ASSIGN_OR_RETURN(const bool allocations,
                        ExpandEach(module, BuiltinCall::kAllocate, ExpandAllocation));
  const bool updates = RemoveAsyncUpdates(module);
  return ExpandEach(module, IsMarker, ExpandMarker) || updates || annotations || allocations;
}

absl::StatusOr<bool> ExpandTopKCalls(Module& module) {
  return ExpandEach(module, BuiltinCall::kTopK, [](Builder& b, const Instruction& call) {
    return b.Make(
        kTopK, call.shape(), call.operands(),
        {{attr::kK, call.shape().element(0).dimensions().back()}, {attr::kLargest, true}});
  });
}

}  // namespace hilo
