// Says along which dimensions an instruction can be cut into pieces that are computed apart.
#ifndef HILO_PASSES_LOOPS_AXES_H_
#define HILO_PASSES_LOOPS_AXES_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "ir/instruction.h"

namespace hilo {

inline constexpr int64_t kNoDimension = -1;

// One letter of the instruction's einsum. For "mk,kn->mn":
//
//   m   result 0       operands {0, none}
//   n   result 1       operands {none, 1}
//   k   result none    operands {1, 0}        the pieces' results must be added up
//
// A piece of the result along an axis needs the same piece of each operand that has the axis, and
// all of the others. The arrays of a tuple-shaped result have it in the same dimension.
struct Axis {
  int64_t result = kNoDimension;
  Int64s operands;

  bool is_reduced() const { return result == kNoDimension; }
};

// A dimension that is in no axis cannot be cut, as one that is sorted or padded cannot. Tuples and
// control flow have none.
std::vector<Axis> AxesOf(const Instruction& instruction);

std::optional<Axis> AxisOfResult(const Instruction& instruction, int64_t dimension);
std::optional<Axis> AxisOfOperand(const Instruction& instruction, int64_t operand,
                                  int64_t dimension);

}  // namespace hilo

#endif  // HILO_PASSES_LOOPS_AXES_H_
