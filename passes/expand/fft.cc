#include "passes/expand/fft.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <complex>
#include <limits>
#include <optional>
#include <string>
#include <utility>

#include "ir/dft.h"
#include "ir/status.h"
#include "passes/expand/expander.h"

namespace hilo {
namespace {

using enum Opcode;
using Complex = std::complex<double>;

// A kernel has a line in each lane. So fewer lines than this are split too, if they are long enough
// to give that many short ones. Neither bound was measured.
constexpr int64_t kFewestLines = 8;
constexpr int64_t kShortestSplitLine = 128;
// More twiddles than this are the product of two small tables, which costs one more multiplication.
// One table of this size takes about half a millisecond to compute.
constexpr int64_t kMostTwiddlesInOneTable = 1 << 14;

int64_t SquareRoot(int64_t n) { return static_cast<int64_t>(std::sqrt(static_cast<double>(n))); }

// The rows of the matrix as which a long line is transformed. The matrix is about square, once the
// columns of a real line have been transformed to half their length.
int64_t RowsOfSplit(const Dft& dft) {
  int64_t rows = SquareRoot(dft.packs_pairs() ? 2 * dft.length : dft.length);
  while (dft.length % rows != 0 || (dft.packs_pairs() && rows % 2 != 0)) --rows;
  return rows;
}

// The least of 2^k, 3 * 2^k and 5 * 2^k that is at least `least`.
int64_t ConvenientLength(int64_t least) {
  int64_t best = std::numeric_limits<int64_t>::max();
  for (const int64_t odd : {1, 3, 5}) {
    const auto power = std::bit_ceil(static_cast<uint64_t>(CeilDiv(least, odd)));
    best = std::min(best, odd * static_cast<int64_t>(power));
  }
  return best;
}

Dft AsComplex(Dft dft) {
  dft.is_real = false;
  return dft;
}

class FftBuilder {
 public:
  FftBuilder(Builder& b, absl::Status& status) : b_(b), status_(status) {}

  // `x` has the elements of the transform's operand, in any dimensions.
  Instruction* Transform(const Dft& dft, Instruction* x) {
    x = b_.Reshape(x, dft.operand_shape().dimensions());
    if (dft.length == 1) return ToResultType(dft, x);
    if (!HasOnlySmallFactors(dft.length)) return AsConvolution(dft, x);
    const bool leaves_lanes_idle = dft.lines() < kFewestLines && dft.length >= kShortestSplitLine;
    if (FitsDftKernel(dft) && !leaves_lanes_idle) return MakeDft(b_, dft, x);
    return b_.Reshape(AsMatrix(dft, x), dft.result_shape().dimensions());
  }

 private:
  Instruction* ToResultType(const Dft& dft, Instruction* x) {
    return dft.is_real && dft.is_inverse ? b_.Unary(kReal, x) : b_.Convert(x, dft.type);
  }

  static Complex Root(const Dft& dft, int64_t turns, int64_t period) {
    return dft.is_inverse ? conj(RootOfUnity(turns, period)) : RootOfUnity(turns, period);
  }

  Instruction* Table(const Shape& shape, absl::FunctionRef<Complex(int64_t)> element) {
    absl::StatusOr<Literal> table = Literal::Create(shape);
    status_.Update(table.status());
    if (!table.ok()) return b_.Zeros(shape);
    for (int64_t i = 0; i < shape.element_count(); ++i) table->SetComplex(i, element(i));
    return b_.Constant(*std::move(table));
  }

  Instruction* Times(Instruction* x, Instruction* factors, Int64Span dimensions) {
    return b_.Multiply(x, b_.Broadcast(factors, x->shape().dimensions(), dimensions));
  }

  // Multiplies x[outer, p, q, inner] by the twiddle w^(p q), where w is the root of the whole line.
  Instruction* WithTwiddles(const Dft& dft, Instruction* x) {
    const int64_t rows = x->shape().dimension(1);
    const int64_t columns = x->shape().dimension(2);
    const auto powers = [&](int64_t count, int64_t step) {
      return Table(Shape(dft.type, {count, columns}), [&](int64_t i) {
        return Root(dft, i / columns * step * (i % columns), dft.length);
      });
    };
    if (rows * columns <= kMostTwiddlesInOneTable) return Times(x, powers(rows, 1), {1, 2});
    // With p = high * step + low, w^(p q) = w^(high step q) w^(low q).
    const auto step = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(SquareRoot(rows))));
    const Int64s digits = {CeilDiv(rows, step), step, columns};
    for (const int64_t digit : {0, 1}) {
      Instruction* table = powers(digits[digit], digit == 0 ? step : 1);
      table = b_.Reshape(b_.Broadcast(table, digits, {digit, 2}), {digits[0] * step, columns});
      x = Times(x, b_.SliceInDimension(table, 0, {0, rows}), {1, 2});
    }
    return x;
  }

  // The four-step algorithm. A line of rows * columns elements is a row-major matrix:
  //
  //   transform the columns, multiply by twiddles, transpose, transform the columns again
  //
  // The spectrum is then in order. A real line keeps half of the rows after the first step, and
  // its inverse takes the same steps backwards.
  Instruction* AsMatrix(const Dft& dft, Instruction* x) {
    const int64_t rows = RowsOfSplit(dft);
    const int64_t columns = dft.length / rows;
    Dft first = dft;
    first.length = rows;
    first.inner = columns * dft.inner;
    const int64_t kept = first.spectrum_length();
    Dft second = AsComplex(dft);
    second.length = columns;
    second.inner = kept * dft.inner;

    const auto between = [&](Instruction* y, int64_t p, int64_t q) {
      y = WithTwiddles(dft, b_.Reshape(y, {dft.outer, p, q, dft.inner}));
      return b_.Transpose(y, {0, 2, 1, 3});
    };
    if (dft.is_real && dft.is_inverse) {
      x = Transform(second, SpectrumToLeftHalf(dft, x, columns, rows));
      return Transform(first, between(x, columns, kept));
    }
    x = Transform(second, between(Transform(first, x), kept, columns));
    if (!dft.is_real) return x;
    return LeftHalfToSpectrum(dft, b_.Reshape(x, {dft.outer, columns, kept, dft.inner}), rows);
  }

  // The whole spectrum of a real line, as a matrix, is symmetric: X[n - k] = conj(X[k]). A result
  // holds its upper half, and AsMatrix works on its left half. For a length of 16:
  //
  //    0  1  2 |  3         3 = conj(13)
  //    4  5  6 |  7         7 = conj(9)
  //    8  9 10 |
  //   12 13 14 |
  Instruction* LeftHalfToSpectrum(const Dft& dft, Instruction* left, int64_t width) {
    const int64_t height = left->shape().dimension(1);
    const int64_t whole_rows = height / 2;
    Instruction* upper = b_.SliceInDimension(left, 1, {0, whole_rows});
    if (width > 2) {
      Instruction* lower = b_.SliceInDimension(left, 1, {height - whole_rows, height});
      lower = b_.SliceInDimension(lower, 2, {1, (width + 1) / 2});
      upper = b_.Concatenate({upper, Conjugate(b_, b_.Reverse(lower, {1, 2}))}, 2);
    }
    const int64_t rest = dft.spectrum_length() - whole_rows * width;
    Instruction* last_row = b_.SliceInDimension(left, 1, {whole_rows, whole_rows + 1});
    last_row = b_.SliceInDimension(last_row, 2, {0, rest});
    return b_.Concatenate({b_.Reshape(upper, {dft.outer, whole_rows * width, dft.inner}),
                           b_.Reshape(last_row, {dft.outer, rest, dft.inner})},
                          1);
  }

  Instruction* SpectrumToLeftHalf(const Dft& dft, Instruction* x, int64_t height, int64_t width) {
    const int64_t lower_rows = height / 2;
    const int64_t upper_rows = height - lower_rows;
    const auto left_half = [&](Instruction* flat, int64_t rows) {
      return b_.SliceInDimension(b_.Reshape(flat, {dft.outer, rows, width, dft.inner}), 2,
                                 {0, width / 2 + 1});
    };
    const int64_t missing = upper_rows * width - dft.spectrum_length();
    Instruction* upper = missing > 0 ? b_.Pad(x, b_.Scalar(dft.type, 0), {{}, {0, missing}, {}})
                                     : b_.SliceInDimension(x, 1, {0, upper_rows * width});
    Instruction* lower = b_.Reverse(b_.SliceInDimension(x, 1, {1, lower_rows * width + 1}), {1});
    return WithConjugate(left_half(upper, upper_rows), left_half(lower, lower_rows));
  }

  // `x` and then the conjugate of `y`, along dimension 1. Conjugating comes last, so that the
  // pieces of the concatenate are only views, and it fuses with its user.
  Instruction* WithConjugate(Instruction* x, Instruction* y) {
    Instruction* both = b_.Concatenate({x, y}, 1);
    const ElementType type = IndexType(both->shape().dimension(1));
    Instruction* is_x = b_.Compare(Direction::kLt, b_.Iota(both->shape().WithType(type), 1),
                                   b_.Integer(type, x->shape().dimension(1)));
    Instruction* imag = b_.Unary(kImag, both);
    return b_.Binary(kComplex, b_.Unary(kReal, both), b_.Select(is_x, imag, b_.Negate(imag)));
  }

  // Bluestein's algorithm. Since 2jk = j^2 + k^2 - (k - j)^2, the transform is a convolution with
  // the chirp exp(pi i k^2 / n), and that can be padded to a convenient length.
  Instruction* AsConvolution(const Dft& dft, Instruction* x) {
    const int64_t n = dft.length;
    if (dft.is_real && dft.is_inverse) {
      x = WithConjugate(x, b_.Reverse(b_.SliceInDimension(x, 1, {1, (n + 1) / 2}), {1}));
    }
    const auto chirp_at = [&](int64_t k) {
      return Root(dft, static_cast<int64_t>(static_cast<__int128_t>(k) * k % (2 * n)), 2 * n);
    };
    const int64_t padded = ConvenientLength(2 * n - 1);
    Instruction* chirp = Table(Shape(dft.type, {n}), chirp_at);
    Instruction* filter = Table(Shape(dft.type, {padded}), [&](int64_t i) {
      const int64_t k = std::min(i, padded - i);
      return k < n ? conj(chirp_at(k)) / static_cast<double>(padded) : 0.0;
    });
    filter = b_.Reshape(Transform({.length = padded, .type = dft.type}, filter), {padded});

    Dft step = {.outer = dft.outer, .length = padded, .inner = dft.inner, .type = dft.type};
    x = Times(b_.Convert(x, dft.type), chirp, {1});
    x = Transform(step, b_.Pad(x, b_.Scalar(dft.type, 0), {{}, {0, padded - n}, {}}));
    step.is_inverse = true;
    x = Transform(step, Times(x, filter, {1}));
    const int64_t wanted = dft.result_shape().dimension(1);
    x = Times(b_.SliceInDimension(x, 1, {0, wanted}), b_.Slice(chirp, {{0, wanted}}), {1});
    return ToResultType(dft, x);
  }

  Builder& b_;
  absl::Status& status_;
};

Instruction* DividedBy(Builder& b, Instruction* x, int64_t count) {
  Instruction* factor = b.Scalar(ComponentType(x->shape().type()), 1 / static_cast<double>(count));
  if (!IsComplex(x->shape().type())) return b.Multiply(x, factor);
  return b.Binary(kComplex, b.Multiply(b.Unary(kReal, x), factor),
                  b.Multiply(b.Unary(kImag, x), factor));
}

// The last axis, which alone can be real, comes first in a forward transform and last in an inverse
// one. So the other axes work on half of the spectrum.
Instruction* Expand(Builder& b, const Instruction& fft, absl::Status& status) {
  const Shape& shape = fft.shape();
  Instruction* x = fft.operand(0);
  if (shape.element_count() == 0 || x->shape().element_count() == 0) return b.Zeros(shape);
  const std::string& kind = fft.Get(attr::kFftType);
  const bool is_inverse = kind == "IFFT" || kind == "IRFFT";
  const bool is_real = kind == "RFFT" || kind == "IRFFT";
  const Int64Span signal = is_inverse ? shape.dimensions() : x->shape().dimensions();
  const Int64Span spectrum = is_inverse ? x->shape().dimensions() : shape.dimensions();
  const ElementType type = ComplexType(ComponentType(shape.type()));
  const size_t axes = fft.Get(attr::kFftLength).size();
  const size_t last = signal.size() - 1;

  x = b.Convert(x, kind == "RFFT" ? ComponentType(type) : type);
  FftBuilder builder(b, status);
  for (size_t step = 0; step < axes; ++step) {
    const size_t axis = last - (is_inverse ? axes - 1 - step : step);
    x = builder.Transform({.outer = Product(spectrum.first(axis)),
                           .length = signal[axis],
                           .inner = Product(spectrum.subspan(axis + 1)),
                           .type = type,
                           .is_real = is_real && axis == last,
                           .is_inverse = is_inverse},
                          x);
  }
  if (is_inverse) x = DividedBy(b, x, Product(signal.last(axes)));
  return Pack(b, shape, {x});
}

}  // namespace

absl::StatusOr<bool> ExpandFft(Module& module) {
  const auto wanted = [](const Instruction& instruction) {
    const std::optional<Dft> dft = MatchDft(instruction);
    return instruction.is(kFft) || (dft && !FitsDftKernel(*dft));
  };
  absl::Status status;
  const bool changed = ExpandEach(module, wanted, [&](Builder& b, const Instruction& instruction) {
    if (instruction.is(kFft)) return Expand(b, instruction, status);
    return FftBuilder(b, status).Transform(*MatchDft(instruction), instruction.operand(0));
  });
  HILO_RETURN_IF_ERROR(status);
  return changed;
}

}  // namespace hilo
