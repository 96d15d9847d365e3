// Functions of f32 and f64, for scalars and vectors alike. The common ones are our own polynomials:
// they have no branch, and give the same bits on every target. The rest call the target's math
// library. All treat NaN, infinities, signed zeros and denormals as C does. docs/numerics.md has
// their measured errors.
#ifndef HILO_CODEGEN_KERNEL_REAL_MATH_H_
#define HILO_CODEGEN_KERNEL_REAL_MATH_H_

#include <string_view>

#include "codegen/kernel/value.h"

namespace hilo {

Value Exp(Value x);
Value Exp2(Value x);  // Exact at powers of two, as is Log2.
Value Expm1(Value x);
Value Log(Value x);
Value Log1p(Value x);
Value Log2(Value x);
Value Tanh(Value x);
Value Logistic(Value x);
Value Erf(Value x);
Value Sin(Value x);
Value Cos(Value x);
Value Tan(Value x);
Value Atan2(Value y, Value x);
Value Pow(Value x, Value y);
Value Fmod(Value x, Value y);
Value Hypot(Value x, Value y);
// x / y, as a product where that is the same.
Value Quotient(Value x, Value y);

// A function of the math library, by its C name for doubles.
Value CallMath(std::string_view function, Value x);
Value CallMath(std::string_view function, Value x, Value y);

// IEEE 754's maximum and minimum: a NaN on either side gives NaN, and -0 is below +0.
Value Maximum(Value x, Value y);
Value Minimum(Value x, Value y);

Value RoundHalfAwayFromZero(Value x);
Value IsFinite(Value x);
Value IsInfinite(Value x);

}  // namespace hilo

#endif  // HILO_CODEGEN_KERNEL_REAL_MATH_H_
