// The discrete Fourier transform along one axis, into which the compiler breaks every fft.
//
//   c64[outer, n, inner]       = custom-call(c64[outer, n, inner]),       "hilo.dft"
//   c64[outer, n/2 + 1, inner] = custom-call(f32[outer, n, inner]),       "hilo.dft"
//   c64[outer, n, inner]       = custom-call(c64[outer, n, inner]),       "hilo.inverse_dft"
//   f32[outer, n, inner]       = custom-call(c64[outer, n/2 + 1, inner]), "hilo.inverse_dft"
//
// Both transform dimension 1, and neither divides by n. A *line* is the n elements that are
// transformed together. The types may also be c128 and f64.
#ifndef HILO_IR_DFT_H_
#define HILO_IR_DFT_H_

#include <complex>
#include <cstdint>
#include <optional>

#include "ir/builder.h"

namespace hilo {

struct Dft {
  int64_t outer = 1;
  int64_t length = 1;  // Of a line of the signal.
  int64_t inner = 1;
  ElementType type = ElementType::kC64;  // Of the spectrum.
  bool is_real = false;                  // Whether the signal is.
  bool is_inverse = false;

  int64_t lines() const { return outer * inner; }
  int64_t spectrum_length() const { return is_real ? length / 2 + 1 : length; }
  // A real line of an even length is transformed as half as many complex numbers.
  bool packs_pairs() const { return is_real && length % 2 == 0; }
  int64_t complex_length() const { return packs_pairs() ? length / 2 : length; }

  Shape operand_shape() const;
  Shape result_shape() const;
};

// Nothing unless the instruction is one of the two calls, with shapes that fit.
std::optional<Dft> MatchDft(const Instruction& instruction);
// `operand` may have any dimensions with the right number of elements.
Instruction* MakeDft(Builder& b, const Dft& dft, Instruction* operand);

// A prime factor p costs p operations for each element. From about this one on, padding to twice
// the length and transforming twice costs less. That is estimated, and was not measured.
inline constexpr int64_t kLargestDftFactor = 61;
bool HasOnlySmallFactors(int64_t length);

// Whether one kernel can do the transform: its length has only small factors, and the lines that it
// works on at once fit in a CPU's second cache, or in a GPU's shared memory.
bool FitsDftKernel(const Dft& dft);

// exp(-2 pi i * turns / period), for turns >= 0. The roots 1, -i, -1 and i are exact.
std::complex<double> RootOfUnity(int64_t turns, int64_t period);

}  // namespace hilo

#endif  // HILO_IR_DFT_H_
