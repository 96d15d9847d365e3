// Matches the instructions of a module before a pass with those after it.
//
// An instruction is paired by its name, or by the input instruction that it equals, if the other
// module has that too. An instruction that the pass replaced is found through its users:
//
//   before                          after
//   e = exponential(x)                                  e has no partner
//   r = log(e)                                          r pairs with x, as operand 0 of y
//   y = negate(r)                   y = negate(x)       x and y pair by their names
#ifndef HILO_PASSES_VALUES_PAIRING_H_
#define HILO_PASSES_VALUES_PAIRING_H_

#include <memory>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "ir/module.h"

namespace hilo::values {

// Copies of the two modules without calls, fusions and layouts, and their pairs.
struct PairedModules {
  std::shared_ptr<Module> before;
  std::shared_ptr<Module> after;
  // For an instruction of `before`, the one of `after` that should have its value. Both are in the
  // entry, or in the same part of a loop or conditional.
  absl::flat_hash_map<const Instruction*, Instruction*> partners;
};

absl::StatusOr<PairedModules> PairInstructions(const Module& before, const Module& after);

}  // namespace hilo::values

#endif  // HILO_PASSES_VALUES_PAIRING_H_
