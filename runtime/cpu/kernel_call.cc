#include "runtime/cpu/kernel_call.h"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace hilo {
namespace {

// Estimates, which were not measured one by one.
constexpr int64_t kCyclesPerPiece = 4'000;  // The least that is worth one more call of a kernel.
constexpr int64_t kBytesPerCopyTask = 16 << 10;
constexpr int64_t kBytesCopiedPerCycle = 16;

// The caller hands each thread its share, and then looks at each for the end, one after another.
constexpr double kCyclesPerJob = 600;
constexpr double kCyclesPerThreadOfJob = 300;

// With this many pieces for each thread, rounding to whole pieces leaves the shares nearly equal.
constexpr int64_t kLeastPiecesPerThread = 8;
// A job with fewer than this for each thread gains nothing from stealing.
constexpr int64_t kLeastPiecesToBalance = 3;

// Arguments: source, target.
template <size_t kBytes>
void CopyScalar(void* const* arguments, int64_t, int64_t, void*) {
  std::memcpy(arguments[1], arguments[0], kBytes);
}

// Arguments: source, target, bytes.
void CopyBytes(void* const* arguments, int64_t begin, int64_t end, void*) {
  const int64_t first = begin * kBytesPerCopyTask;
  const int64_t last = std::min(end * kBytesPerCopyTask, AsInteger(arguments[2]));
  std::memcpy(static_cast<char*>(arguments[1]) + first, static_cast<char*>(arguments[0]) + first,
              last - first);
}

// Arguments: target, bytes, value.
void SetBytes(void* const* arguments, int64_t begin, int64_t end, void*) {
  const int64_t first = begin * kBytesPerCopyTask;
  const int64_t last = std::min(end * kBytesPerCopyTask, AsInteger(arguments[1]));
  std::memset(static_cast<char*>(arguments[0]) + first, static_cast<int>(AsInteger(arguments[2])),
              last - first);
}

KernelFunction CopyFunctionFor(int64_t bytes) {
  if (bytes == 4) return CopyScalar<4>;
  if (bytes == 8) return CopyScalar<8>;
  return CopyBytes;
}

KernelCall CallOverBytes(KernelFunction function, int64_t bytes, int64_t value = 0) {
  return {.function = function,
          .tasks = CeilDiv(bytes, kBytesPerCopyTask),
          .cost = bytes / kBytesCopiedPerCycle,
          .immediates = {bytes, value}};
}

}  // namespace

std::optional<KernelCall> KernelCallOf(const Command& command,
                                       std::span<const KernelFunction> kernels) {
  if (const Launch* launch = command.launch()) {
    const KernelFunction function = kernels.empty() ? nullptr : kernels[launch->kernel];
    return KernelCall{function, launch->tasks, launch->cost, launch->immediates};
  }
  if (const auto* copy = command.As<CopyCommand>()) {
    const int64_t bytes = copy->source.slice.size;
    return CallOverBytes(CopyFunctionFor(bytes), bytes);
  }
  if (const auto* memset = command.As<MemsetCommand>()) {
    return CallOverBytes(SetBytes, memset->target.slice.size, memset->byte);
  }
  return std::nullopt;
}

double CyclesToForkAndJoin(int threads) { return kCyclesPerJob + kCyclesPerThreadOfJob * threads; }

// A job takes cycles / n + kCyclesPerThreadOfJob * n on n threads, which is least at the root
// below.
int ThreadsWorthUsing(double cycles, int threads) {
  const double fastest = std::sqrt(std::max(cycles, 0.0) / kCyclesPerThreadOfJob);
  return static_cast<int>(
      std::clamp<double>(std::min(cycles / kCostPerThread, fastest), 1, threads));
}

Split ChooseSplit(const KernelCall& call, int threads) {
  const int64_t used =
      std::min<int64_t>(ThreadsWorthUsing(static_cast<double>(call.cost), threads), call.tasks);
  if (used <= 1) return {.tasks = call.tasks};
  const int64_t worthy_pieces = call.cost / kCyclesPerPiece;
  if (worthy_pieces < kLeastPiecesToBalance * used) {
    return {call.tasks, CeilDiv(call.tasks, used), static_cast<int>(used)};
  }
  const int64_t pieces = std::max(worthy_pieces, kLeastPiecesPerThread * used);
  return {call.tasks, std::max<int64_t>(call.tasks / pieces, 1), static_cast<int>(used)};
}

}  // namespace hilo
