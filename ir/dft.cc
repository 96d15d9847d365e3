#include "ir/dft.h"

#include <numbers>
#include <string>

#include "ir/builtin_calls.h"

namespace hilo {
namespace {

// Sixteen lines of c64 then take 256 KiB, and one line of c128 takes 32 KiB.
constexpr int64_t kLongestKernelLine = 2048;

Shape SignalShape(const Dft& dft) {
  return {dft.is_real ? ComponentType(dft.type) : dft.type, {dft.outer, dft.length, dft.inner}};
}

Shape SpectrumShape(const Dft& dft) {
  return {dft.type, {dft.outer, dft.spectrum_length(), dft.inner}};
}

}  // namespace

Shape Dft::operand_shape() const { return is_inverse ? SpectrumShape(*this) : SignalShape(*this); }
Shape Dft::result_shape() const { return is_inverse ? SignalShape(*this) : SpectrumShape(*this); }

std::optional<Dft> MatchDft(const Instruction& instruction) {
  const BuiltinCall call = BuiltinCallOf(instruction);
  const bool is_inverse = call == BuiltinCall::kInverseDft;
  if ((call != BuiltinCall::kDft && !is_inverse) || instruction.operand_count() != 1) {
    return std::nullopt;
  }
  const Shape& signal = is_inverse ? instruction.shape() : instruction.operand(0)->shape();
  const Shape& spectrum = is_inverse ? instruction.operand(0)->shape() : instruction.shape();
  if (!IsComplex(spectrum.type()) || signal.rank() != 3 || signal.element_count() == 0) {
    return std::nullopt;
  }
  const Dft dft = {.outer = signal.dimension(0),
                   .length = signal.dimension(1),
                   .inner = signal.dimension(2),
                   .type = spectrum.type(),
                   .is_real = !IsComplex(signal.type()),
                   .is_inverse = is_inverse};
  if (signal != SignalShape(dft) || spectrum != SpectrumShape(dft)) return std::nullopt;
  return dft;
}

Instruction* MakeDft(Builder& b, const Dft& dft, Instruction* operand) {
  return MakeBuiltinCall(b, dft.is_inverse ? BuiltinCall::kInverseDft : BuiltinCall::kDft,
                         dft.result_shape(),
                         {b.Reshape(operand, dft.operand_shape().dimensions())});
}

bool HasOnlySmallFactors(int64_t length) {
  for (int64_t factor = 2; factor <= kLargestDftFactor; ++factor) {
    while (length % factor == 0) length /= factor;
  }
  return length == 1;
}

bool FitsDftKernel(const Dft& dft) {
  return dft.length > 1 && dft.complex_length() <= kLongestKernelLine &&
         HasOnlySmallFactors(dft.length);
}

std::complex<double> RootOfUnity(int64_t turns, int64_t period) {
  // The nearest quarter turn is taken exactly, which leaves an angle of at most pi/4.
  const int64_t quarters = turns % period * 4;
  const int64_t nearest = (quarters + period / 2) / period;
  const double rest =
      static_cast<double>(quarters - nearest * period) / static_cast<double>(period);
  std::complex<double> root = std::polar(1.0, -std::numbers::pi / 2 * rest);
  for (int64_t i = 0; i < nearest; ++i) root = {root.imag(), -root.real()};
  return root;
}

}  // namespace hilo
