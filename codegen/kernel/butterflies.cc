#include "codegen/kernel/butterflies.h"

#include <complex>

#include "codegen/kernel/kernel_builder.h"
#include "ir/dft.h"

namespace hilo {
namespace {

using Numbers = std::vector<ComplexValue>;

// Radix 2: y[k] = even[k] + w^k odd[k], and y[k + n/2] = even[k] - w^k odd[k].
Numbers PowerOfTwoButterfly(const Numbers& x) {
  const int n = static_cast<int>(x.size());
  if (n == 1) return x;
  Numbers halves[2];
  for (int j = 0; j < n; ++j) halves[j % 2].push_back(x[j]);
  const Numbers even = PowerOfTwoButterfly(halves[0]);
  const Numbers odd = PowerOfTwoButterfly(halves[1]);
  Numbers y(n);
  for (int k = 0; k < n / 2; ++k) {
    ComplexValue& lower = y[k];
    ComplexValue& upper = y[k + n / 2];
    if (k == 0) {
      lower = even[k] + odd[k];
      upper = even[k] - odd[k];
    } else if (4 * k == n) {  // w^k = -i
      const MirroredResults results = CombineEvenAndOdd(even[k], odd[k]);
      lower = results.lower;
      upper = results.upper;
    } else {
      // w^k = c (1 + i t), which takes two multiply-adds, and c goes into the sum and difference.
      const std::complex<double> root = RootOfUnity(k, n);
      const double t = root.imag() / root.real();
      const ComplexValue turned = {MultiplyAdd(-t, odd[k].imag, odd[k].real),
                                   MultiplyAdd(t, odd[k].real, odd[k].imag)};
      lower = ScaleAndAdd(turned, root.real(), even[k]);
      upper = ScaleAndAdd(turned, -root.real(), even[k]);
    }
  }
  return y;
}

Numbers OddButterfly(const Numbers& x) {
  const int n = static_cast<int>(x.size());
  Numbers y(n, x[0]);
  for (int j = 1; j <= n / 2; ++j) y[0] = y[0] + (x[j] + x[n - j]);
  for (int k = 1; k <= n / 2; ++k) {
    ComplexValue even = x[0];
    ComplexValue odd;
    for (int j = 1; j <= n / 2; ++j) {
      const std::complex<double> root = RootOfUnity(int64_t{j} * k, n);
      const double sine = -root.imag();
      const ComplexValue difference = x[j] - x[n - j];
      even = ScaleAndAdd(x[j] + x[n - j], root.real(), even);
      odd = j > 1 ? ScaleAndAdd(difference, sine, odd)
                  : ComplexValue{difference.real * sine, difference.imag * sine};
    }
    const MirroredResults results = CombineEvenAndOdd(even, odd);
    y[k] = results.lower;
    y[n - k] = results.upper;
  }
  return y;
}

}  // namespace

Value MultiplyAdd(Operand a, Value b, Value c) {
  return b.builder().target().has_fma ? Fma(a, b, c) : a * b + c;
}

ComplexValue operator+(ComplexValue z, ComplexValue w) {
  return {z.real + w.real, z.imag + w.imag};
}

ComplexValue operator-(ComplexValue z, ComplexValue w) {
  return {z.real - w.real, z.imag - w.imag};
}

ComplexValue operator*(ComplexValue z, ComplexValue w) {
  return {MultiplyAdd(z.real, w.real, -(z.imag * w.imag)),
          MultiplyAdd(z.real, w.imag, z.imag * w.real)};
}

ComplexValue Conjugate(ComplexValue z) { return {z.real, -z.imag}; }

ComplexValue ScaleAndAdd(ComplexValue z, Operand factor, ComplexValue w) {
  return {MultiplyAdd(factor, z.real, w.real), MultiplyAdd(factor, z.imag, w.imag)};
}

MirroredResults CombineEvenAndOdd(ComplexValue even, ComplexValue odd) {
  return {{even.real + odd.imag, even.imag - odd.real},
          {even.real - odd.imag, even.imag + odd.real}};
}

std::vector<ComplexValue> Butterfly(const std::vector<ComplexValue>& x) {
  return x.size() % 2 == 0 ? PowerOfTwoButterfly(x) : OddButterfly(x);
}

}  // namespace hilo
