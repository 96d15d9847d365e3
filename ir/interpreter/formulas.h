// What the arithmetic opcodes mean in the three wide domains. The opcode must take the type (see
// TakesType). A function of one operand ignores `y`.
#ifndef HILO_IR_INTERPRETER_FORMULAS_H_
#define HILO_IR_INTERPRETER_FORMULAS_H_

#include <complex>
#include <cstdint>

#include "ir/opcode.h"

namespace hilo::interpreter {

using Complex = std::complex<double>;

// The operands are sign-extended if `is_signed`. Only the low `bits` of the result count.
uint64_t IntegerFormula(Opcode opcode, uint64_t x, uint64_t y, int bits, bool is_signed);
double RealFormula(Opcode opcode, double x, double y);
Complex ComplexFormula(Opcode opcode, Complex x, Complex y);

// x * y + z. For a result that `is_rounded_again`, to a narrower type, an inexact sum goes to its
// odd neighbour, which is never a tie of that type. So the two roundings give what one would.
double FusedMultiplyAdd(double x, double y, double z, bool is_rounded_again);

// The schoolbook product. That of std::complex turns some NaNs back into infinities; XLA's does
// not.
template <typename T>
std::complex<T> Times(std::complex<T> x, std::complex<T> y) {
  return {x.real() * y.real() - x.imag() * y.imag(), x.real() * y.imag() + x.imag() * y.real()};
}
inline double Times(double x, double y) { return x * y; }
inline uint64_t Times(uint64_t x, uint64_t y) { return x * y; }

}  // namespace hilo::interpreter

#endif  // HILO_IR_INTERPRETER_FORMULAS_H_
