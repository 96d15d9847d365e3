#include "codegen/gpu/buffer_table.h"

#include <algorithm>
#include <vector>

#include "ir/status.h"

namespace hilo {
namespace {

// The rest of the 512 is for immediates, and for the 256 bytes that HIP may add.
constexpr int64_t kMostBufferParameters = 472;

// With the scratch buffer, which is the last.
int64_t BufferCount(const FusionJob& job) {
  return job.fusion.operand_count() + job.fusion.shape().leaf_count() + 1;
}

// Enters the addresses of the buffers from `first` up to `end`.
Launch EmitFill(FusionJob& job, int64_t first, int64_t end) {
  const int count = static_cast<int>(end - first);
  KernelBuilder b(job.module, StrCat(job.fusion.name(), "_table"), {.buffers = count + 1});
  Launch launch = {.kernel = b.kernel(), .passed_buffers = {BufferCount(job) - 1}};
  for (int i = 0; i < count; ++i) {
    b.Store(b.Buffer(i + 1), b.Buffer(0), first + i);
    launch.passed_buffers.push_back(first + i);
  }
  return launch;
}

}  // namespace

void ReserveBufferTable(FusionJob& job) {
  job.has_buffer_table = BufferCount(job) > kMostBufferParameters;
  if (job.has_buffer_table) job.ReserveScratch(BufferCount(job) * 8);
}

void FillBufferTable(FusionJob& job) {
  if (!job.has_buffer_table) return;
  const int64_t count = BufferCount(job);
  for (Launch& launch : job.code.launches) launch.passed_buffers = {count - 1};
  std::vector<Launch> fills;
  for (int64_t first = 0; first < count; first += kMostBufferParameters) {
    fills.push_back(EmitFill(job, first, std::min(first + kMostBufferParameters, count)));
  }
  job.code.launches.insert(job.code.launches.begin(), fills.begin(), fills.end());
}

}  // namespace hilo
