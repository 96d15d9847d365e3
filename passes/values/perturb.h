// Measures what rounding can do to the results of a module, by making it round differently.
//
// This is Monte Carlo arithmetic. A copy of the module moves the result of each instruction that
// rounds up or down, by a little more than its rounding error. Whatever cancels, jumps or is
// ill-conditioned then magnifies that as it would a real change of rounding.
//
//   y = multiply(a, b)   =>   y + or - epsilon * |y|
//   y = dot(a, b)        =>   y + or - (epsilon * |y| + a few epsilons * dot(|a|, |b|))
#ifndef HILO_PASSES_VALUES_PERTURB_H_
#define HILO_PASSES_VALUES_PERTURB_H_

#include <cstdint>
#include <memory>

#include "absl/functional/function_ref.h"
#include "ir/module.h"

namespace hilo::values {

// How an instruction rounds.
enum class Rounding : uint8_t {
  kNone,
  kCorrect,    // Once and to nearest, as add and sqrt do.
  kFunction,   // To within a few units in the last place, as exp does.
  kSum,        // It adds terms in some order: a dot, a convolution, a reduction by add.
  kAlgorithm,  // In many steps that HLO does not spell out: an FFT, a factorization, a batch norm.
};

Rounding RoundingOfInstruction(const Instruction& instruction);

// The instructions of the entry and of all that it runs, but not those of reducers and comparators.
Instructions ExecutedInstructions(const Module& module);

// A copy of `module` that perturbs the instructions that round and that `is_free` accepts.
// Seeds 2n and 2n + 1 move a value in opposite directions. Equal
// values move alike, so ties stay ties.
//
// A sum moves by `sum_epsilons` times the sum of its terms' magnitudes.
std::unique_ptr<Module> PerturbRounding(const Module& module, double sum_epsilons,
                                        absl::FunctionRef<bool(const Instruction&)> is_free,
                                        uint64_t seed);

}  // namespace hilo::values

#endif  // HILO_PASSES_VALUES_PERTURB_H_
