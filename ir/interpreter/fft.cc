// Fourier transforms in double precision, by decimation over the prime factors of the length.
#include <numbers>
#include <utility>

#include "ir/dft.h"
#include "ir/interpreter/formulas.h"
#include "ir/interpreter/operations.h"
#include "ir/status.h"

namespace hilo::interpreter {
namespace {

// The transform of one length. A large prime factor p costs O(p) for each element.
class Transform {
 public:
  Transform(int64_t length, bool inverse) : roots_(length), scratch_(length) {
    for (int64_t i = 0; i < length; ++i) {
      const double turns = static_cast<double>(i) / static_cast<double>(length);
      roots_[i] = std::polar(1.0, (inverse ? 2 : -2) * std::numbers::pi * turns);
    }
  }

  // Recurses once for each prime factor of `n`.
  void Run(const Complex* in, int64_t stride, int64_t n, Complex* out) {
    if (n == 1) {
      *out = *in;
      return;
    }
    int64_t radix = 2;
    while (n % radix != 0) radix = radix * radix > n ? n : radix + 1;
    const int64_t part = n / radix;
    for (int64_t r = 0; r < radix; ++r) Run(in + r * stride, stride * radix, part, out + r * part);
    const int64_t step = static_cast<int64_t>(roots_.size()) / n;
    for (int64_t k = 0; k < n; ++k) {
      scratch_[k] = out[k % part];
      for (int64_t r = 1; r < radix; ++r) {
        scratch_[k] += Times(out[r * part + k % part], roots_[r * k % n * step]);
      }
    }
    std::copy_n(scratch_.begin(), n, out);
  }

 private:
  std::vector<Complex> roots_;
  std::vector<Complex> scratch_;
};

void TransformAlong(Literal& array, int64_t dimension, bool inverse, double divisor) {
  const int64_t n = array.shape().dimension(dimension);
  const int64_t stride = RowMajorStrides(array.shape().dimensions())[dimension];
  const std::span<Complex> data = array.mutable_data<Complex>();
  Transform transform(n, inverse);
  std::vector<Complex> line(n);
  for (int64_t i = 0; i < data.size() / n; ++i) {
    Complex* start = &data[i / stride * stride * n + i % stride];
    transform.Run(start, stride, n, line.data());
    for (int64_t k = 0; k < n; ++k) start[k * stride] = line[k] / divisor;
  }
}

// The whole spectrum of real signals of length `n`, from the first half of each.
absl::StatusOr<Literal> Mirrored(const Literal& half, const Shape& signal, int64_t dimension) {
  HILO_ASSIGN_OR_RETURN(Literal whole, Literal::Create(signal.WithType(ElementType::kC128)));
  const int64_t n = signal.dimension(dimension);
  const int64_t kept = half.shape().dimension(dimension);
  const int64_t stride = RowMajorStrides(signal.dimensions())[dimension];
  const std::span<const Complex> in = half.data<Complex>();
  const std::span<Complex> out = whole.mutable_data<Complex>();
  for (int64_t i = 0; i < out.size(); ++i) {
    const int64_t k = i / stride % n;
    const Complex* line = &in[i / stride / n * kept * stride + i % stride];
    out[i] = k < kept ? line[k * stride] : std::conj(line[(n - k) * stride]);
  }
  return whole;
}

}  // namespace

absl::StatusOr<Literal> Fft(const Instruction& fft, const Literal& x) {
  const Shape& shape = fft.shape();
  if (shape.element_count() == 0 || x.shape().element_count() == 0) return Literal::Create(shape);
  const std::string& type = fft.Get(attr::kFftType);
  HILO_ASSIGN_OR_RETURN(Literal array, Converted(x, ElementType::kC128));
  const int64_t rank = static_cast<int64_t>(fft.Get(attr::kFftLength).size());
  for (int64_t d = shape.rank() - rank; d < shape.rank(); ++d) {
    if (type == "IRFFT" && d == shape.rank() - 1) {
      HILO_ASSIGN_OR_RETURN(array, Mirrored(array, shape, d));
    }
    const bool inverse = type.starts_with('I');
    TransformAlong(array, d, inverse, inverse ? static_cast<double>(shape.dimension(d)) : 1);
  }
  HILO_ASSIGN_OR_RETURN(array, ReadBox(shape.dimensions(), array, View::Of(array.shape())));
  return Converted(array, shape.type());
}

absl::StatusOr<Literal> DftAlongAxis(const Instruction& call, const Literal& x) {
  const Dft dft = *MatchDft(call);
  const Shape& shape = call.shape();
  HILO_ASSIGN_OR_RETURN(Literal array, Converted(x, ElementType::kC128));
  if (dft.is_real && dft.is_inverse) {
    HILO_ASSIGN_OR_RETURN(array, Mirrored(array, shape, 1));
  }
  TransformAlong(array, 1, dft.is_inverse, /*divisor=*/1);
  HILO_ASSIGN_OR_RETURN(array, ReadBox(shape.dimensions(), array, View::Of(array.shape())));
  return Converted(array, shape.type());
}

}  // namespace hilo::interpreter
