#include "codegen/gpu/fusion_kernel.h"

#include <algorithm>
#include <bit>

#include "ir/status.h"

namespace hilo {
namespace {

constexpr int64_t kScratchAlignment = 256;

KernelSignature MakeSignature(const FusionJob& job, const FusionKernelOptions& options) {
  KernelSignature signature = SignatureOf(job.fusion, job.target(), job.code.scratch_bytes > 0);
  signature.threads_per_block = options.most_threads;
  signature.immediates = options.immediates;
  signature.has_buffer_table = job.has_buffer_table;
  return signature;
}

Value AsUnsigned(Value x) { return Convert(x, Type::Unsigned(x.type().bits)); }

}  // namespace

int64_t FusionJob::ReserveScratch(int64_t bytes) {
  HILO_CHECK(code.launches.empty() || code.scratch_bytes > 0);
  return std::exchange(code.scratch_bytes, code.scratch_bytes + RoundUp(bytes, kScratchAlignment));
}

FusionKernel::FusionKernel(const FusionJob& job, const FusionKernelOptions& options)
    : job_(job),
      builder_(job.module, StrCat(job.fusion.name(), options.suffix), MakeSignature(job, options)),
      emitter_(builder_, job.fusion) {}

Launch FusionKernel::ForEachBlock(int64_t blocks, int threads,
                                  absl::FunctionRef<void(Value)> body) {
  const int64_t launched = std::min({blocks, target().max_blocks, target().max_threads / threads});
  if (launched == blocks) {
    body(blocks == 1 ? builder_.Index(0) : BlockId(builder_));
  } else {
    builder_.For(BlockId(builder_), blocks, launched, [&](Value block) {
      body(block);
      Barrier(builder_);  // The next turn uses the same shared memory.
    });
  }
  return {.kernel = builder_.kernel(),
          .tasks = launched,
          .threads_per_block = threads,
          .dynamic_shared_bytes = dynamic_shared_bytes_};
}

MaskedIndex FusionKernel::Bind(Value unit, int64_t units, int64_t reach, int lanes) {
  MaskedIndex item;
  if (reach > units) {
    item.mask = unit < units;
    unit = Min(unit, units - 1);
  }
  // As two variables, so that a division by a multiple of the lanes is the same in all of them.
  const Index run = emitter_.Bind(unit, units);
  item.at = context().MultiplyAdd(run, lanes, emitter_.Bind(builder_.Index(0), lanes, lanes));
  return item;
}

Value FusionKernel::Scratch(int64_t offset) {
  return builder_.Offset(emitter_.ScratchBuffer(), Type::Unsigned(8),
                         builder_.Integer(Type::Signed(64), offset));
}

Value FusionKernel::AllocateAllShared(int bytes) {
  HILO_CHECK(bytes <= target().max_shared_memory_bytes, bytes);
  if (bytes <= target().shared_memory_bytes) return builder_.AllocateShared(bytes);
  dynamic_shared_bytes_ = bytes;
  return builder_.DynamicShared();
}

void FusionKernel::WriteResults(int64_t count, absl::Span<const MaskedIndex> items) {
  const std::vector<const Instruction*>& results = job_.kernel_plan.results;
  const auto for_each = [&](absl::FunctionRef<void(int64_t, const MaskedIndex&)> visit) {
    for (const MaskedIndex& item : items) {
      for (int64_t i = 0; i < results.size(); ++i) {
        if (results[i]->shape().element_count() == count) visit(i, item);
      }
    }
  };
  for_each([&](int64_t i, const MaskedIndex& item) { emitter_.Get(results[i], item.at); });
  for_each([&](int64_t i, const MaskedIndex& item) {
    emitter_.StoreResult(i, item.at, emitter_.Get(results[i], item.at), item.mask);
  });
}

Demand FusionKernel::DemandOfResults(int64_t count, Index at) const {
  Demand demand;
  for (const Instruction* result : job_.kernel_plan.results) {
    if (result->shape().element_count() != count) continue;
    demand.elements.push_back({result, at});
    demand.stores.push_back(at);
  }
  return demand;
}

Value Quotient(Value x, int64_t divisor) { return Convert(AsUnsigned(x) / divisor, x.type()); }
Value Remainder(Value x, int64_t divisor) { return Convert(AsUnsigned(x) % divisor, x.type()); }

int64_t CeilPowerOfTwo(int64_t x) {
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(x)));
}

int64_t ThreadsToStart(const Target& target) { return int64_t{128} * target.multiprocessors; }
int64_t ThreadsToFill(const Target& target) { return int64_t{512} * target.multiprocessors; }

int BlockSizeFor(const Target& target, int64_t threads) {
  int size = kThreadsPerBlock;
  while (size > target.warp_size && threads / size < target.multiprocessors) size /= 2;
  return size;
}

}  // namespace hilo
