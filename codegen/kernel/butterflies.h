// The short Fourier transforms of which an FFT is made, on complex numbers in registers.
#ifndef HILO_CODEGEN_KERNEL_BUTTERFLIES_H_
#define HILO_CODEGEN_KERNEL_BUTTERFLIES_H_

#include <vector>

#include "codegen/kernel/complex_math.h"

namespace hilo {

// a * b + c, rounded once where the target has an instruction for that.
Value MultiplyAdd(Operand a, Value b, Value c);

// Plain formulas, without the care for infinities that complex_math.h takes.
ComplexValue operator+(ComplexValue z, ComplexValue w);
ComplexValue operator-(ComplexValue z, ComplexValue w);
ComplexValue operator*(ComplexValue z, ComplexValue w);
ComplexValue Conjugate(ComplexValue z);
// z * factor + w
ComplexValue ScaleAndAdd(ComplexValue z, Operand factor, ComplexValue w);

// The forward transform of `x`, whose length is odd or a power of two, as straight-line code.
std::vector<ComplexValue> Butterfly(const std::vector<ComplexValue>& x);

// A transform of an odd length n finds its results k and n - k together. With c and s the cosine
// and sine of 2 pi j k / n, and sums over j from 1 to n / 2:
//
//   even = x[0] + sum of c (x[j] + x[n - j])      y[k]     = even - i odd
//   odd  =        sum of s (x[j] - x[n - j])      y[n - k] = even + i odd
struct MirroredResults {
  ComplexValue lower;
  ComplexValue upper;
};
MirroredResults CombineEvenAndOdd(ComplexValue even, ComplexValue odd);

}  // namespace hilo

#endif  // HILO_CODEGEN_KERNEL_BUTTERFLIES_H_
