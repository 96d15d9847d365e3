// Runs of the interpreter on arguments that were invented, which must end whatever those are.
#ifndef HILO_PASSES_VALUES_TRIALS_H_
#define HILO_PASSES_VALUES_TRIALS_H_

#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"
#include "ir/interpreter/interpreter.h"
#include "passes/values/compare_results.h"

namespace hilo::values {

using CustomCallHandler = decltype(InterpreterOptions::custom_call);

struct TrialOptions {
  // The budget: trips of all the loops of one run together, and InterpreterOptions::work_limit.
  std::optional<int64_t> trips;
  std::optional<int64_t> operations;
  uint64_t seed = 0;  // Of `rng`, and of elided constants, which are random.
  CustomCallHandler custom_call;
};

// What a run did.
struct RunCost {
  int64_t trips = 0;
  int64_t elements = 0;  // Of all its values, and a few more for each.
};

InterpreterOptions ToInterpreterOptions(const TrialOptions& trial);

// The tuple of the results of the ranks. It fails with kResourceExhausted beyond the budget.
absl::StatusOr<Literal> RunTrial(const Module& module, const Arguments& arguments,
                                 const TrialOptions& trial, RunCost* cost = nullptr);

// Random arguments for each rank of the module, as hilo-run makes them.
absl::StatusOr<Arguments> SeededArguments(const Module& module, uint64_t seed);

// WithEdgeValues, on each rank.
Arguments EdgeArguments(const Arguments& arguments, int trial, uint64_t seed);

// Whether the two modules take the same arguments on the same ranks, and give the same shapes.
bool HaveSameSignature(const Module& a, const Module& b);

// Whether the run meets a case in which docs/numerics.md leaves much more open than rounding, such
// as a sum whose terms are so large that one order overflows and another does not.
bool MeetsUnspecifiedCase(const Module& module, const Arguments& arguments, const Freedom& freedom,
                          InterpreterOptions options);

}  // namespace hilo::values

#endif  // HILO_PASSES_VALUES_TRIALS_H_
