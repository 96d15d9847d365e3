// A hook that names the pass which changes a value. `hilo-opt --verify-values` uses it.
//
//   passes.AddHook(VerifyAfterEachPass());
//   passes.AddHook(VerifyValuesAfterEachPass());
//
// After each pass that changes the module, the interpreter runs both versions on the same
// arguments. The results must agree in every bit, but for what docs/numerics.md leaves free: the
// payload of a NaN, and the rounding of the sums, math functions and factorizations that the pass
// has rewritten.
#ifndef HILO_PASSES_VERIFY_VALUES_H_
#define HILO_PASSES_VERIFY_VALUES_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/interpreter/interpreter.h"
#include "passes/pass_manager.h"

namespace hilo {

struct ValueChange {
  std::string pass;
  std::string instruction;  // The first whose value changed, by its name in the input module.
  std::shared_ptr<const Module> before;         // As the pass got it.
  std::vector<std::vector<Literal>> arguments;  // Those that show it, for each rank.
};

struct VerifyValuesOptions {
  // For each rank. Without them the first trial has random arguments, which follow from `seed`.
  std::optional<std::vector<std::vector<Literal>>> arguments;
  uint64_t seed = 0;
  // Further trials have zeros of both signs, denormals, extremes, infinities and NaNs.
  bool edge_values = true;

  // A run on invented arguments is given up beyond this many trips of all its loops, or about this
  // many scalar operations. A run on `arguments` has these bounds only if `bounds_all_runs`.
  int64_t most_trips = 4096;
  int64_t most_operations = 10'000'000'000;
  bool bounds_all_runs = false;

  // Runs the custom calls that the interpreter does not know, as in InterpreterOptions.
  decltype(InterpreterOptions::custom_call) custom_call;

  // Is told, once for each reason, what could not be checked.
  std::function<void(std::string_view)> on_unchecked;
  // Is called just before the hook fails.
  std::function<void(const ValueChange&)> on_change;
};

// Fails with kFailedPrecondition, and a message for a person, when a pass changes a result. Add it
// after VerifyAfterEachPass, since only a valid module can run.
PassHook VerifyValuesAfterEachPass(VerifyValuesOptions options = {});

}  // namespace hilo

#endif  // HILO_PASSES_VERIFY_VALUES_H_
