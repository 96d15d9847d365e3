// The opcodes whose value follows from their operands alone. Each function takes a verified
// instruction and the values of its operands. Those that take `Literals` update one in place if
// nothing else shares it.
#ifndef HILO_IR_INTERPRETER_OPERATIONS_H_
#define HILO_IR_INTERPRETER_OPERATIONS_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "ir/instruction.h"
#include "ir/interpreter/arrays.h"
#include "ir/interpreter/scalar_function.h"

namespace hilo::interpreter {

// Any such instruction. It refuses the others by name.
absl::StatusOr<Literal> Evaluate(const Instruction& instruction, Literals operands,
                                 const Evaluator& evaluator, WideReducers& wide_reducers);
// About how many scalar operations that takes.
double EstimateWork(const Instruction& instruction);

// movement.cc
absl::StatusOr<Literal> Iota(const Instruction& iota);
absl::StatusOr<Literal> Broadcast(const Instruction& broadcast, const Literal& x);
absl::StatusOr<Literal> Reverse(const Instruction& reverse, const Literal& x);
absl::StatusOr<Literal> Slice(const Instruction& slice, const Literal& x);
absl::StatusOr<Literal> Pad(const Instruction& pad, Operands operands);
absl::StatusOr<Literal> DynamicSlice(const Instruction& slice, Operands operands);
absl::StatusOr<Literal> DynamicUpdateSlice(Literals operands);
absl::StatusOr<Literal> Bitcast(const Instruction& bitcast, const Literal& x);
absl::StatusOr<Literal> BitcastConvert(const Literal& x, const Shape& shape);

// gather_scatter.cc
absl::StatusOr<Literal> Gather(const Instruction& gather, Operands operands);
absl::StatusOr<Literal> Scatter(const Instruction& scatter, Literals operands,
                                ScalarFunction combine);

// reductions.cc
absl::StatusOr<Literal> Map(const Shape& shape, Operands operands, ScalarFunction& function);
absl::StatusOr<Literal> Reduce(const Instruction& reduce, Operands operands,
                               ScalarFunction reducer);
absl::StatusOr<Literal> ReduceWindow(const Instruction& reduce, Operands operands,
                                     ScalarFunction reducer);
absl::StatusOr<Literal> SelectAndScatter(const Instruction& instruction, Operands operands,
                                         ScalarFunction select, ScalarFunction scatter);
absl::StatusOr<Literal> Scan(const Instruction& scan, Operands operands,
                             const Evaluator& evaluator);
absl::StatusOr<Literal> Sort(const Instruction& sort, Operands operands, ScalarFunction less);
absl::StatusOr<Literal> TopK(const Shape& shape, const Literal& x, bool largest);

// contractions.cc
absl::StatusOr<Literal> Dot(const Instruction& dot, Operands operands);
absl::StatusOr<Literal> RaggedDot(const Instruction& dot, Operands operands);
absl::StatusOr<Literal> ScaledDot(const Instruction& dot, Operands operands);
absl::StatusOr<Literal> Convolution(const Instruction& convolution, Operands operands);

// linear_algebra.cc
absl::StatusOr<Literal> Cholesky(const Instruction& cholesky, Operands operands);
absl::StatusOr<Literal> TriangularSolve(const Instruction& solve, Operands operands);
absl::StatusOr<Literal> Qr(const Instruction& call, Operands operands);
absl::StatusOr<Literal> HouseholderProduct(const Instruction& call, Operands operands);
absl::StatusOr<Literal> Lu(const Instruction& call, Operands operands);
absl::StatusOr<Literal> Eigh(const Instruction& call, Operands operands);
absl::StatusOr<Literal> PerturbedTridiagonalSolve(const Instruction& call, Operands operands);

// fft.cc
absl::StatusOr<Literal> Fft(const Instruction& fft, const Literal& x);
absl::StatusOr<Literal> DftAlongAxis(const Instruction& call, const Literal& x);

// batch_norm.cc: any of the three.
absl::StatusOr<Literal> BatchNorm(const Instruction& norm, Operands operands);

// random_numbers.cc. `state` is the counter of the execution's own generator.
absl::StatusOr<Literal> RngBitGenerator(const Instruction& generator, const Literal& state);
absl::StatusOr<Literal> Rng(const Instruction& rng, Operands operands, __uint128_t& state);
Literal RngGetAndUpdateState(const Instruction& update, __uint128_t& state);

}  // namespace hilo::interpreter

#endif  // HILO_IR_INTERPRETER_OPERATIONS_H_
