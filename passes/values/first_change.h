// Finds the first instruction whose value differs between two versions of a module.
#ifndef HILO_PASSES_VALUES_FIRST_CHANGE_H_
#define HILO_PASSES_VALUES_FIRST_CHANGE_H_

#include <cstdint>
#include <optional>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "ir/interpreter/interpreter.h"
#include "passes/values/compare_results.h"
#include "passes/values/pairing.h"

namespace hilo::values {

struct FirstChange {
  PairedModules modules;
  // Of modules.before. It is the root if no other pair was seen to differ.
  const Instruction* instruction = nullptr;
  Int64s iterations;
  int64_t rank = 0;
  std::string description;  // As DescribeChange gives it. Empty for such a root.
  // What the paired instructions of its computation held at that time, before the pass.
  absl::flat_hash_map<const Instruction*, Literal> values;
  Literal changed_value;  // What its partner held.
};

struct ChangeSearch {
  // If set, a difference that looks like rounding counts only if there is no larger one.
  bool allows_rounding = false;
  bool signed_zeros = true;
  InterpreterOptions interpreter;
  // For a module that the interpreter cannot finish. The search then covers the entry alone.
  Runner run;
};

absl::StatusOr<FirstChange> FindFirstChange(const Module& before, const Module& after,
                                            const Arguments& arguments, const ChangeSearch& search);

// For a person: the instruction with its source line, how it changed, and its operands there.
std::string DescribeFirstChange(const FirstChange& change);

}  // namespace hilo::values

#endif  // HILO_PASSES_VALUES_FIRST_CHANGE_H_
