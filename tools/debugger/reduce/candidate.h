// A module that the reducer tries, with its arguments.
#ifndef HILO_TOOLS_DEBUGGER_REDUCE_CANDIDATE_H_
#define HILO_TOOLS_DEBUGGER_REDUCE_CANDIDATE_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "ir/module.h"
#include "tools/run/inputs.h"

namespace hilo::debug {

struct Candidate {
  std::unique_ptr<Module> module;
  Mesh mesh;
  // If the user gave arguments, those for this module. Otherwise they are random, from `seed`.
  std::optional<run::Arguments> arguments;
  uint64_t seed = 0;
  // Whether an edit may turn a value with a NaN or an infinity into an argument or a constant. A
  // search for a NaN would then end with a module that is only given one.
  bool may_pass_non_finite = false;

  Candidate Clone() const { return {module->Clone(), mesh, arguments, seed, may_pass_non_finite}; }
};

// Writes `text` to `path`, and the arguments, if there are any, to `path`.npz.
absl::Status SaveWithArguments(const std::string& path, const std::string& text,
                               const std::optional<run::Arguments>& arguments);

}  // namespace hilo::debug

#endif  // HILO_TOOLS_DEBUGGER_REDUCE_CANDIDATE_H_
