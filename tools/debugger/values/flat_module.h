// A module with no calls and no fusions, in which each loop and branch has a body of its own. So
// each instruction is one place in a run, where its value can be watched or from where it can be
// taken out. Its `equals` is the instruction of the input module.
#ifndef HILO_TOOLS_DEBUGGER_VALUES_FLAT_MODULE_H_
#define HILO_TOOLS_DEBUGGER_VALUES_FLAT_MODULE_H_

#include <memory>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "ir/module.h"

namespace hilo::debug {

// The target of a custom call that shows its operand to the host. Its backend_config is a number.
// With several ranks, the operands of rank_ids.h come first.
inline constexpr char kTapTarget[] = "hilo.tap";

// A module of its own for some instructions, on the same ranks. It returns a tuple.
struct Excerpt {
  std::unique_ptr<Module> module;
  Instructions inputs;  // What each parameter stands for.
};

class FlatModule {
 public:
  static absl::StatusOr<FlatModule> Create(const Module& module);

  const Module& module() const { return *module_; }
  // Those of the entry, of loops and of branches. Each comes after its operands.
  const Instructions& instructions() const { return instructions_; }
  // The instruction of `scope` that a compiled program knows as `origin`, or null.
  Instruction* Find(const Computation& scope, const Origin& origin) const;

  // A copy in which tap i follows `watched[i]`. Some command then has to write that very value.
  std::unique_ptr<Module> WithTaps(InstructionSpan watched);

  // Computes `outputs`, which are among `members`, which are in order. With `apart`, each member
  // takes all its operands from parameters of its own.
  Excerpt Extract(InstructionSpan members, InstructionSpan outputs, bool apart = false);

 private:
  FlatModule() = default;

  std::unique_ptr<Module> module_;
  Instructions instructions_;
  absl::flat_hash_map<std::pair<const Computation*, std::string>, Instruction*> by_origin_;
};

// Gives instructions that inlining has renamed their names in the input module, where those are
// free.
void RestoreNames(Module& module);

}  // namespace hilo::debug

#endif  // HILO_TOOLS_DEBUGGER_VALUES_FLAT_MODULE_H_
