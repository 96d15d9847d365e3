#include "runtime/cpu/library/fft.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <complex>
#include <cstring>
#include <numbers>
#include <span>
#include <unsupported/Eigen/FFT>
#include <utility>
#include <vector>

#include "absl/strings/strip.h"
#include "ir/status.h"
#include "runtime/client/host_call_context.h"

namespace hilo {
namespace {

using Complex = std::complex<double>;

// Eigen's FFT takes time n p for a prime factor p. Bluestein's method should cost about as much
// as a factor of this size. That was not measured.
constexpr int64_t kLargestDirectFactor = 61;

bool HasOnlySmallFactors(int64_t n) {
  for (int64_t p = 2; p <= kLargestDirectFactor; ++p) {
    while (n % p == 0) n /= p;
  }
  return n == 1;
}

int64_t PaddedLength(int64_t n) {
  return HasOnlySmallFactors(n) ? n : std::bit_ceil(static_cast<uint64_t>(2 * n - 1));
}

// Takes `count` elements from the front of `memory`.
std::span<Complex> Take(std::span<Complex>& memory, int64_t count) {
  return std::exchange(memory, memory.subspan(count)).first(count);
}

// The unscaled transform of one line. A length with a large prime factor becomes a convolution
// whose length is a power of two, since 2 j k = j^2 + k^2 - (k - j)^2 (Bluestein).
class LineTransform {
 public:
  // How many elements the constructor takes from `memory`.
  static int64_t MemoryFor(int64_t n) {
    const int64_t padded = PaddedLength(n);
    return padded == n ? 2 * n : 3 * padded + n;
  }

  LineTransform(int64_t n, bool inverse, std::span<Complex>& memory)
      : n_(n),
        padded_(PaddedLength(n)),
        plan_is_inverse_(inverse && padded_ == n),
        input_(Take(memory, padded_)),
        output_(Take(memory, padded_)) {
    plan_.SetFlag(Eigen::FFT<double>::Unscaled);
    if (padded_ == n) return;
    chirp_ = Take(memory, n);
    filter_ = Take(memory, padded_);
    std::ranges::fill(input_, 0);
    const double unit = (inverse ? 1 : -1) * std::numbers::pi / static_cast<double>(n);
    for (int64_t j = 0, square = 0; j < n; square = (square + 2 * j++ + 1) % (2 * n)) {
      chirp_[j] = std::polar(1.0, unit * static_cast<double>(square));
      input_[j] = input_[(padded_ - j) % padded_] = conj(chirp_[j]) / static_cast<double>(padded_);
    }
    TransformInto(filter_);
  }

  std::span<Complex> input() { return input_.first(n_); }

  std::span<const Complex> Run() {
    if (chirp_.empty()) {
      TransformInto(output_);
      return output_;
    }
    for (int64_t j = 0; j < padded_; ++j) input_[j] = j < n_ ? input_[j] * chirp_[j] : 0.0;
    TransformInto(output_);
    // Conjugating before and after makes the forward plan an inverse one.
    for (int64_t j = 0; j < padded_; ++j) input_[j] = conj(output_[j] * filter_[j]);
    TransformInto(output_);
    for (int64_t j = 0; j < n_; ++j) output_[j] = conj(output_[j]) * chirp_[j];
    return output_.first(n_);
  }

 private:
  void TransformInto(std::span<Complex> target) {
    if (padded_ == 1) {  // Eigen 3.4 has no plan for this length.
      target[0] = input_[0];
    } else if (plan_is_inverse_) {
      plan_.inv(target.data(), input_.data(), padded_);
    } else {
      plan_.fwd(target.data(), input_.data(), padded_);
    }
  }

  int64_t n_;
  int64_t padded_;
  bool plan_is_inverse_;
  Eigen::FFT<double> plan_;
  std::span<Complex> input_;
  std::span<Complex> output_;
  std::span<Complex> chirp_;
  std::span<Complex> filter_;
};

void Read(const ArrayView& array, int64_t first, std::span<Complex> line) {
  const auto read = [&](const auto* data) { std::copy_n(data + first, line.size(), line.begin()); };
  switch (array.shape.type()) {
    case ElementType::kF32: return read(static_cast<const float*>(array.data));
    case ElementType::kF64: return read(static_cast<const double*>(array.data));
    case ElementType::kC64: return read(static_cast<const std::complex<float>*>(array.data));
    default: return read(static_cast<const Complex*>(array.data));
  }
}

template <typename T>
void WriteAs(const ArrayView& array, int64_t first, std::span<const Complex> line, double scale) {
  T* out = static_cast<T*>(array.data) + (IsComplex(array.shape.type()) ? 2 * first : first);
  const bool has_imag = IsComplex(array.shape.type());
  for (const Complex z : line) {
    *out++ = static_cast<T>(z.real() * scale);
    if (has_imag) *out++ = static_cast<T>(z.imag() * scale);
  }
}

void Write(const ArrayView& array, int64_t first, std::span<const Complex> line, double scale) {
  const bool is_single = ComponentType(array.shape.type()) == ElementType::kF32;
  (is_single ? WriteAs<float> : WriteAs<double>)(array, first, line, scale);
}

struct FftProblem {
  // The elements of the spectrum of one array of the batch.
  int64_t spectrum_size() const { return Product(lengths) / lengths.back() * spectrum_row; }

  ArrayView operand;
  ArrayView result;
  bool inverse = false;
  Int64s lengths;
  int64_t spectrum_row = 0;  // The last length, or a little over half of it if one side is real.
};

struct FftOptions {
  bool inverse = false;
  bool is_real = false;
  int rank = 0;
};

absl::StatusOr<FftOptions> ParseOptions(std::string_view backend_config) {
  absl::string_view rest(backend_config.data(), backend_config.size());
  FftOptions options;
  options.inverse = absl::ConsumePrefix(&rest, "I");
  options.is_real = absl::ConsumePrefix(&rest, "R");
  if (rest != "FFT 1" && rest != "FFT 2" && rest != "FFT 3") {
    return InvalidArgument("hilo.fft has the backend_config '", backend_config,
                           "', but needs a type and a rank, such as 'RFFT 2'");
  }
  options.rank = rest.back() - '0';
  return options;
}

absl::StatusOr<FftProblem> Describe(FftOptions options, const CustomCallArguments& arguments) {
  const auto [inverse, is_real, rank] = options;
  if (arguments.operands.size() != 1 || arguments.results.size() != 1) {
    return InvalidArgument("hilo.fft needs one operand and one result");
  }
  FftProblem problem = {arguments.operands[0], arguments.results[0], inverse};
  const Shape& signal = problem.inverse ? problem.result.shape : problem.operand.shape;
  const Shape& spectrum = problem.inverse ? problem.operand.shape : problem.result.shape;
  Int64s expected = signal.dimensions();
  if (is_real && !expected.empty() && expected.back() > 0) {
    expected.back() = expected.back() / 2 + 1;
  }
  const bool are_empty = signal.element_count() == 0 && spectrum.element_count() == 0;
  if (signal.rank() < rank || !IsComplex(spectrum.type()) ||
      signal.type() != (is_real ? ComponentType(spectrum.type()) : spectrum.type()) ||
      (spectrum.dimensions() != expected && !are_empty)) {
    return InvalidArgument("hilo.fft: ", arguments.backend_config, " cannot make ",
                           problem.result.shape, " from ", problem.operand.shape);
  }
  problem.lengths.assign(signal.dimensions().end() - rank, signal.dimensions().end());
  problem.spectrum_row = expected.back();
  return problem;
}

// Transforms one array of the batch at a time. The rows go last in an inverse transform and first
// in a forward one, so that the other dimensions work on the half spectrum of a real signal.
class BatchTransform {
 public:
  // How many elements `memory` must have.
  static int64_t MemoryFor(const FftProblem& problem) {
    int64_t count = problem.spectrum_size();
    for (const int64_t length : problem.lengths) count += LineTransform::MemoryFor(length);
    return count;
  }

  BatchTransform(const FftProblem& problem, std::span<Complex> memory)
      : problem_(problem), spectrum_(Take(memory, problem.spectrum_size())) {
    for (const int64_t length : problem.lengths)
      lines_.emplace_back(length, problem.inverse, memory);
  }

  void Forward(int64_t batch) {
    LineTransform& line = lines_.back();
    for (int64_t row = 0; row < rows(); ++row) {
      Read(problem_.operand, (batch * rows() + row) * length(), line.input());
      std::ranges::copy(line.Run().first(width()), spectrum_.begin() + row * width());
    }
    TransformColumns();
    Write(problem_.result, batch * rows() * width(), spectrum_, 1);
  }

  void Inverse(int64_t batch) {
    Read(problem_.operand, batch * rows() * width(), spectrum_);
    TransformColumns();
    const std::span<Complex> input = lines_.back().input();
    for (int64_t row = 0; row < rows(); ++row) {
      std::ranges::copy(spectrum_.subspan(row * width(), width()), input.begin());
      for (int64_t j = width(); j < length(); ++j) input[j] = conj(input[length() - j]);
      Write(problem_.result, (batch * rows() + row) * length(), lines_.back().Run(),
            1 / static_cast<double>(rows() * length()));
    }
  }

 private:
  int64_t length() const { return problem_.lengths.back(); }
  int64_t width() const { return problem_.spectrum_row; }
  int64_t rows() const { return std::ssize(spectrum_) / width(); }

  void TransformColumns() {
    int64_t stride = width();
    for (int64_t d = std::ssize(lines_) - 2; d >= 0; stride *= problem_.lengths[d--]) {
      const int64_t n = problem_.lengths[d];
      for (int64_t column = 0; column < std::ssize(spectrum_) / n; ++column) {
        Complex* first = &spectrum_[column / stride * stride * n + column % stride];
        for (int64_t j = 0; j < n; ++j) lines_[d].input()[j] = first[j * stride];
        const std::span<const Complex> output = lines_[d].Run();
        for (int64_t j = 0; j < n; ++j) first[j * stride] = output[j];
      }
    }
  }

  const FftProblem& problem_;
  std::span<Complex> spectrum_;
  std::vector<LineTransform> lines_;
};

absl::Status RunFft(FftOptions options, const CustomCallArguments& arguments) {
  HILO_ASSIGN_OR_RETURN(const FftProblem problem, Describe(options, arguments));
  if (problem.result.shape.element_count() == 0) return absl::OkStatus();
  const int64_t count = BatchTransform::MemoryFor(problem);
  HILO_ASSIGN_OR_RETURN(const Workspace workspace,
                        AllocateWorkspace(arguments, count * int64_t{sizeof(Complex)}));
  BatchTransform transform(problem, std::span(reinterpret_cast<Complex*>(workspace.data()), count));
  const Shape& all = problem.inverse ? problem.operand.shape : problem.result.shape;
  for (int64_t batch = 0; batch < all.element_count() / problem.spectrum_size(); ++batch) {
    problem.inverse ? transform.Inverse(batch) : transform.Forward(batch);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<HostCall> MakeFftCall(std::string_view backend_config) {
  HILO_ASSIGN_OR_RETURN(const FftOptions options, ParseOptions(backend_config));
  return HostCall(
      [options](const CustomCallArguments& arguments) { return RunFft(options, arguments); });
}

}  // namespace hilo
