#include "passes/async_selection.h"

#include <algorithm>
#include <memory>

#include "ir/status.h"
#include "re2/re2.h"

namespace hilo {
namespace {

bool IsVendorMatmul(const Instruction& instruction) {
  const std::string& target = instruction.Get(attr::kCustomCallTarget);
  return target == "__cublas$gemm" || target.starts_with("__cublas$lt$matmul");
}

// A dot, a fusion that holds one, or a custom call to a vendor's matmul.
bool IsMatmul(const Instruction& instruction) {
  const auto is_dot = [](const Instruction* candidate) {
    return candidate->is(Opcode::kDot) || candidate->is(Opcode::kRaggedDot) ||
           candidate->is(Opcode::kScaledDot);
  };
  if (instruction.is(Opcode::kFusion)) {
    return std::ranges::any_of(instruction.called_computation()->PostOrder(), is_dot);
  }
  return is_dot(&instruction) || IsVendorMatmul(instruction);
}

}  // namespace

absl::StatusOr<InstructionPredicate> SelectForAsync(const AsyncSelection& selection) {
  if (selection.opcodes.empty() && selection.targets.empty()) {
    return InstructionPredicate([](const Instruction& instruction) {
      return IsCollective(instruction.opcode()) || IsMatmul(instruction);
    });
  }
  std::shared_ptr<const RE2> targets;
  if (!selection.targets.empty()) {
    targets = std::make_shared<const RE2>(selection.targets, RE2::Quiet);
    if (!targets->ok()) {
      return InvalidArgument("targets is not a regular expression: ", targets->error());
    }
  }
  return InstructionPredicate([opcodes = selection.opcodes, targets](const Instruction& candidate) {
    if (targets && candidate.is(Opcode::kCustomCall)) {
      return RE2::FullMatch(candidate.Get(attr::kCustomCallTarget), *targets);
    }
    return std::ranges::find(opcodes, candidate.opcode()) != opcodes.end();
  });
}

}  // namespace hilo
