#include "passes/rewrite.h"

#include <algorithm>
#include <ranges>

#include "ir/status.h"
#include "passes/rewritable.h"

namespace hilo {
namespace {

// Before layout assignment, the layouts inside a module are only suggestions.
bool LayoutsMatter(const Module& module) {
  if (module.header().is_scheduled) return true;
  for (const Computation* computation : module.PostOrder()) {
    for (const Instruction* instruction : computation->PostOrder()) {
      if (instruction->is(Opcode::kBitcast)) return true;
    }
  }
  return false;
}

class Driver {
 public:
  Driver(const Module& module, RewriteRule rule) : module_(module), rule_(rule) {}

  // The new instructions of a replacement are visited before any user of it, so one walk suffices.
  bool Run(Computation& computation) {
    bool changed = false;
    pending_ = computation.PostOrder();
    std::ranges::reverse(pending_);
    while (!pending_.empty()) {
      Instruction* instruction = pending_.back();
      pending_.pop_back();
      if (instruction->is_removed() || instruction->is(Opcode::kParameter) ||
          (instruction->uses().empty() && !instruction->is_root()) || IsPinned(*instruction)) {
        continue;
      }
      changed |= Visit(*instruction);
    }
    return changed;
  }

 private:
  bool Visit(Instruction& instruction) {
    Computation& computation = instruction.parent();
    const int32_t first_new = computation.id_bound();
    Rewriter rewriter(instruction);
    Instruction* replacement = rule_(rewriter, instruction);
    if (!replacement) return false;
    const Shape& shape = instruction.shape();
    HILO_CHECK(replacement->shape() == shape, "a rule replaced ", instruction.name(), " ", shape,
               " by ", replacement->name(), " ", replacement->shape());
    PushNew(replacement, first_new);
    if (!SameLayouts(replacement->shape(), shape) && layouts_matter()) {
      if (replacement->id() >= first_new && !replacement->is(Opcode::kTuple) &&
          !replacement->is(Opcode::kGetTupleElement)) {
        replacement->set_shape(shape);
      } else if (instruction.is(Opcode::kCopy) && replacement == instruction.operand(0)) {
        return false;
      } else {
        replacement = rewriter->Make(Opcode::kCopy, shape, {replacement});
      }
    }
    computation.Replace(&instruction, replacement);
    return true;
  }

  // Ids rise in the order of creation, in which operands come first.
  void PushNew(Instruction* replacement, int32_t first_new) {
    if (replacement->id() < first_new) return;
    Instructions by_id(replacement->parent().id_bound() - first_new);
    by_id[replacement->id() - first_new] = replacement;
    for (Instruction* added : std::views::reverse(by_id)) {
      if (!added) continue;
      pending_.push_back(added);
      for (Instruction* operand : added->operands()) {
        if (operand->id() >= first_new) by_id[operand->id() - first_new] = operand;
      }
    }
  }

  bool layouts_matter() {
    if (!layouts_matter_) layouts_matter_ = LayoutsMatter(module_);
    return *layouts_matter_;
  }

  const Module& module_;
  RewriteRule rule_;
  std::optional<bool> layouts_matter_;
  Instructions pending_;
};

}  // namespace

bool Rewrite(Module& module, RewriteRule rule) {
  Driver driver(module, rule);
  bool changed = false;
  for (Computation* computation : RewritableComputations(module))
    changed |= driver.Run(*computation);
  return changed;
}

}  // namespace hilo
