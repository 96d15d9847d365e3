// Brings into the L2 cache what a kernel will need, while it still has other work to do.
#ifndef HILO_CODEGEN_CPU_PREFETCH_H_
#define HILO_CODEGEN_CPU_PREFETCH_H_

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "codegen/kernel/loop_plan.h"

namespace hilo {

inline constexpr int64_t kCacheLineBytes = 64;

// An array of up to this many bytes is likely to be in a core's own caches already. An estimate.
inline int64_t LargestUnprefetchedBytes(const Target& target) { return target.l2_bytes / 4; }

// These prefetch `count` consecutive elements of each larger array that computing `first` would
// read, or that storing the results at `first` would read or write.
void PrefetchForElement(ElementalEmitter& emitter, const ElementAt& first, int64_t count);
void PrefetchForResults(ElementalEmitter& emitter, const KernelPlan& kernel_plan, Index first,
                        int64_t count);

// Shares out `items` among `turns`, and does those of `turn`. If they are too few for all, the last
// turns get them, so that what is fetched is not evicted again before its use.
void ForShare(int64_t items, Value turn, Value turns, absl::FunctionRef<void(Value item)> body);

}  // namespace hilo

#endif  // HILO_CODEGEN_CPU_PREFETCH_H_
