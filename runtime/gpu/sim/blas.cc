#include "runtime/gpu/sim/blas.h"

#include <algorithm>
#include <bit>
#include <complex>
#include <cstring>
#include <functional>
#include <numeric>

#include "ir/reducer.h"
#include "runtime/gpu/sim/simulator.h"

namespace hilo::sim {
namespace {

using enum gpu::ErrorCode;
using gpu::Gemm;

// Reads and writes elements as T, the type that the sums are kept in.
template <typename T>
T LoadElement(const std::byte* data, int64_t index, ElementType type, bool tf32) {
  T value;
  if (ByteWidth(type) == sizeof(T)) {
    std::memcpy(&value, data + index * sizeof(T), sizeof(T));
  } else {
    value = DecodeFloat(type, reinterpret_cast<const uint16_t*>(data)[index]);
  }
  if constexpr (std::is_same_v<T, float>) {
    // TF32 keeps 10 bits of the mantissa.
    if (tf32 && std::isfinite(value)) {
      value = std::bit_cast<float>((std::bit_cast<uint32_t>(value) + 0x1000) & ~0x1fffU);
    }
  }
  return value;
}

template <typename T>
void StoreElement(T value, std::byte* data, int64_t index, ElementType type) {
  if (ByteWidth(type) == sizeof(T)) {
    std::memcpy(data + index * sizeof(T), &value, sizeof(T));
  } else {
    reinterpret_cast<uint16_t*>(data)[index] = EncodeFloat(type, std::real(value));
  }
}

// op(matrix) of one batch, column-major and dense.
template <typename T>
std::vector<T> Unpack(const Gemm& gemm, const Gemm::Matrix& matrix, int64_t batch, int64_t rows,
                      int64_t columns) {
  std::vector<T> dense(rows * columns);
  for (int64_t j = 0; j < columns; ++j) {
    for (int64_t i = 0; i < rows; ++i) {
      const int64_t index = matrix.transposed ? j + i * matrix.leading : i + j * matrix.leading;
      dense[i + j * rows] = LoadElement<T>(matrix.data, batch * matrix.batch_stride + index,
                                           gemm.input, gemm.allow_tf32);
    }
  }
  return dense;
}

// `a`, of `m` rows, times the column `b`, over the steps from `begin` to `end`. It sums by halves,
// so that long sums do not drift.
template <typename T>
std::vector<T> MultiplyColumn(const std::vector<T>& a, int64_t m, const T* b, int64_t begin,
                              int64_t end) {
  if (end - begin > kLongestChain) {
    const int64_t middle = std::midpoint(begin, end);
    std::vector<T> column = MultiplyColumn(a, m, b, begin, middle);
    std::ranges::transform(column, MultiplyColumn(a, m, b, middle, end), column.begin(),
                           std::plus());
    return column;
  }
  std::vector<T> column(m);
  for (int64_t p = begin; p < end; ++p) {
    const T factor = b[p];
    for (int64_t i = 0; i < m; ++i) column[i] += a[i + p * m] * factor;
  }
  return column;
}

template <typename T>
void Multiply(const Gemm& gemm) {
  const int64_t m = gemm.m;
  const int64_t k = gemm.k;
  for (int64_t batch = 0; batch < gemm.batch; ++batch) {
    const std::vector<T> a = Unpack<T>(gemm, gemm.a, batch, m, k);
    const std::vector<T> b = Unpack<T>(gemm, gemm.b, batch, k, gemm.n);
    for (int64_t j = 0; j < gemm.n; ++j) {
      const std::vector<T> column = MultiplyColumn(a, m, b.data() + j * k, 0, k);
      const int64_t start = batch * gemm.c.batch_stride + j * gemm.c.leading;
      for (int64_t i = 0; i < m; ++i) StoreElement(column[i], gemm.c.data, start + i, gemm.output);
    }
  }
}

void Multiply(const Gemm& gemm) {
  switch (gemm.input) {
    case ElementType::kF64: return Multiply<double>(gemm);
    case ElementType::kC64: return Multiply<std::complex<float>>(gemm);
    case ElementType::kC128: return Multiply<std::complex<double>>(gemm);
    default: return Multiply<float>(gemm);
  }
}

// The memory of a matrix whose op() has these rows and columns.
absl::StatusOr<gpu::Extent> ExtentOf(std::string_view name, const Gemm::Matrix& matrix,
                                     int64_t rows, int64_t columns, int64_t batch,
                                     ElementType type) {
  if (matrix.transposed) std::swap(rows, columns);
  if (matrix.leading < std::max<int64_t>(rows, 1)) {
    return Refusal(kInvalidValue, "the leading dimension of ", name, " is ", matrix.leading,
                   ", and it stores ", rows, " rows");
  }
  if (reinterpret_cast<uintptr_t>(matrix.data) % ByteWidth(type) != 0 || matrix.batch_stride < 0) {
    return Refusal(kInvalidValue, name, " is misaligned, or has a negative stride");
  }
  if (rows == 0 || columns == 0 || batch == 0) return gpu::Extent{};
  const int64_t elements =
      (batch - 1) * matrix.batch_stride + (columns - 1) * matrix.leading + rows;
  return gpu::Extent{matrix.data, elements * ByteWidth(type)};
}

absl::StatusOr<Work> GemmWork(const Gemm& gemm) {
  const auto& [m, n, k, batch, a, b, c, input, output, allow_tf32] = gemm;
  if (std::min({m, n, k, batch}) < 0) return Refusal(kInvalidValue, "a size is negative");
  if (!IsGemmType(input, output)) {
    return Refusal(kInvalidValue, "there is no GEMM from ", input, " to ", output);
  }
  HILO_ASSIGN_OR_RETURN(const gpu::Extent lhs, ExtentOf("A", a, m, k, batch, input));
  HILO_ASSIGN_OR_RETURN(const gpu::Extent rhs, ExtentOf("B", b, k, n, batch, input));
  HILO_ASSIGN_OR_RETURN(gpu::Extent out, ExtentOf("C", c, m, n, batch, output));
  out.writable = true;
  return Work{
      Work::Kind::kLibrary, "a GEMM", {lhs, rhs, out}, [gemm, lhs, rhs, out] {
        for (const gpu::Extent& in : {lhs, rhs}) {
          if (in.size > 0 && in.data < out.data + out.size && out.data < in.data + in.size) {
            return Undefined("the result of a GEMM overlaps an operand");
          }
        }
        Multiply(gemm);
        return absl::OkStatus();
      }};
}

class SimulatedBlas final : public gpu::Blas {
 public:
  explicit SimulatedBlas(Simulator& simulator) : simulator_(simulator) {}

  absl::StatusOr<gpu::BlasHandle> CreateHandle() override {
    HILO_ASSIGN_OR_RETURN(const int device, simulator_.CurrentDevice());
    // The libraries allocate here, so a capture is spoiled, and a leaked handle is seen.
    HILO_ASSIGN_OR_RETURN(std::byte * memory, simulator_.Allocate(1));
    const auto handle = static_cast<gpu::BlasHandle>(reinterpret_cast<uintptr_t>(memory));
    const std::scoped_lock lock(mutex_);
    handles_[handle] = {.device = device};
    return handle;
  }

  absl::Status DestroyHandle(gpu::BlasHandle handle) override {
    const std::scoped_lock lock(mutex_);
    HILO_RETURN_IF_ERROR(Find(handle).status());
    handles_.erase(handle);
    return simulator_.Free(reinterpret_cast<std::byte*>(handle));
  }

  absl::Status SetStream(gpu::BlasHandle handle, gpu::Stream stream) override {
    const std::scoped_lock lock(mutex_);
    HILO_ASSIGN_OR_RETURN(State * state, Find(handle));
    *state = {.device = state->device, .stream = stream};
    return absl::OkStatus();
  }

  absl::Status SetWorkspace(gpu::BlasHandle handle, std::byte* data, int64_t bytes) override {
    const std::scoped_lock lock(mutex_);
    HILO_ASSIGN_OR_RETURN(State * state, Find(handle));
    if (reinterpret_cast<uintptr_t>(data) % 256 != 0) {
      return Refusal(kInvalidValue, "the workspace is not aligned to 256 bytes");
    }
    state->workspace = {data, bytes, /*writable=*/true};
    return absl::OkStatus();
  }

  absl::Status EnqueueGemm(gpu::BlasHandle handle, const Gemm& gemm) override {
    const std::scoped_lock lock(mutex_);
    HILO_ASSIGN_OR_RETURN(const State* state, Find(handle));
    HILO_ASSIGN_OR_RETURN(Work work, GemmWork(gemm));
    if (state->workspace.size == 0 && simulator_.IsCapturing(state->stream)) {
      return Refusal(kCaptureUnsupported, "with no workspace, a GEMM allocates during the capture");
    }
    work.extents.push_back(state->workspace);
    return simulator_.Enqueue(std::move(work), state->stream);
  }

 private:
  struct State {
    int device = 0;
    gpu::Stream stream{};
    gpu::Extent workspace;
  };

  absl::StatusOr<State*> Find(gpu::BlasHandle handle) {
    HILO_ASSIGN_OR_RETURN(const int device, simulator_.CurrentDevice());
    const auto found = handles_.find(handle);
    if (found == handles_.end() || found->second.device != device) {
      return Refusal(kInvalidHandle, "the BLAS handle is not one of the current device");
    }
    return &found->second;
  }

  Simulator& simulator_;
  std::mutex mutex_;
  std::map<gpu::BlasHandle, State> handles_;
};

}  // namespace

std::unique_ptr<gpu::Blas> MakeBlas(Simulator& simulator) {
  return std::make_unique<SimulatedBlas>(simulator);
}

}  // namespace hilo::sim
