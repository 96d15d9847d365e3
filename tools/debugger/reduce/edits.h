// Ways to make a module smaller. None keeps its meaning, and some results are not even valid: the
// verifier and the user's script are the judges.
#ifndef HILO_TOOLS_DEBUGGER_REDUCE_EDITS_H_
#define HILO_TOOLS_DEBUGGER_REDUCE_EDITS_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "ir/collective_groups.h"
#include "ir/module.h"
#include "tools/run/inputs.h"

namespace hilo::debug {

struct Candidate {
  std::unique_ptr<Module> module;
  Mesh mesh;
  // If the user gave arguments, those for this module. Otherwise they are random, from `seed`.
  std::optional<run::Arguments> arguments;
  uint64_t seed = 0;

  Candidate Clone() const { return {module->Clone(), mesh, arguments, seed}; }
};

struct Edit {
  std::function<bool(const Instruction&)> applies_to;
  // Edits any number of those instructions at once. They are in post order.
  std::function<absl::Status(Candidate&, InstructionSpan)> apply;
};

// Those that tend to remove most come first.
std::vector<Edit> EditsFor(const Module& module);

Instructions PlacesOf(const Edit& edit, const Module& module);

// Applies `edit` to its places from `begin` to `end`, and removes what that leaves unused, but for
// the entry's parameters. Fails if the result is not valid.
absl::Status Apply(const Edit& edit, size_t begin, size_t end, Candidate& candidate);

// About the number of instructions. Only an edit that lowers it is kept, so a search ends.
double SizeScore(const Module& module);

}  // namespace hilo::debug

#endif  // HILO_TOOLS_DEBUGGER_REDUCE_EDITS_H_
