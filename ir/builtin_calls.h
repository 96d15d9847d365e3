// The custom calls that mean the same on every platform, because XLA or JAX gives them their
// meaning. The interpreter evaluates them, and the compiler expands them.
#ifndef HILO_IR_BUILTIN_CALLS_H_
#define HILO_IR_BUILTIN_CALLS_H_

#include <cstdint>

#include "absl/status/status.h"
#include "ir/builder.h"

namespace hilo {

enum class BuiltinCall : uint8_t {
  kNone,
  kIdentity,            // Sharding and placement annotations, on one device.
  kAllocate,            // An array whose values are unspecified. Hilo gives zeros.
  kTopK,                // x[..., n] -> (values[..., k], s32 indices[..., k])
  kQr,                  // a[..., m, n] -> (R above the reflectors, taus[..., min(m, n)])
  kHouseholderProduct,  // a[..., m, n], taus[..., k] -> the first n columns of Q
  kLu,                  // a[..., m, n] -> (L and U, pivots[..., min(m, n)], permutation[..., m])
  kEigh,                // a[..., n, n] -> (eigenvectors in columns, eigenvalues)
  // below[..., n], diagonal[..., n], above[..., n], b[..., n, k] -> x[..., n, k], by elimination
  // with partial pivoting. See PivotPerturbation.
  kPerturbedTridiagonalSolve,
  kDft,  // These two are Hilo's own. See ir/dft.h.
  kInverseDft,
};

BuiltinCall BuiltinCallOf(const Instruction& instruction);
Instruction* MakeBuiltinCall(Builder& b, BuiltinCall kind, const Shape& shape,
                             InstructionSpan operands);

// Whether a builtin call has the shapes that its target needs, which the verifier does not know.
absl::Status CheckBuiltinCall(const Instruction& call);

// Which triangle Eigh reads. Its backend_config is "lower,sort,iterations,tolerance".
inline bool EighReadsLowerTriangle(const Instruction& call) {
  return !call.Get(attr::kBackendConfig).starts_with('0');
}

// An eigenvector is only defined up to a phase. So that platforms agree, Eigh picks the one that
// makes the sum of v[i] / (i + kEighWeightShift) positive. Few vectors make that sum zero.
inline constexpr double kEighWeightShift = 0.7390851332151607;

// A perturbed solve gives finite numbers for a singular matrix, as inverse iteration needs. It does
// not divide y by a pivot that is smaller than least = max(|y|, 1) * smallest_normal. It first
// moves such a pivot away from zero by max(least, epsilon * the largest entry of U).
struct PivotPerturbation {
  double epsilon;
  double smallest_normal;
};
PivotPerturbation PivotPerturbationFor(ElementType type);

}  // namespace hilo

#endif  // HILO_IR_BUILTIN_CALLS_H_
