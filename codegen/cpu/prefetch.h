// Brings into the L2 cache what a kernel will need, while it still has other work to do.
#ifndef HILO_CODEGEN_CPU_PREFETCH_H_
#define HILO_CODEGEN_CPU_PREFETCH_H_

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "codegen/kernel/loop_plan.h"

namespace hilo {

inline constexpr int64_t kCacheLineBytes = 64;

// These prefetch `count` consecutive elements of each array, beyond the size of the L1 cache, that
// computing `first` would read, or that storing the results at `first` would read or write.
void PrefetchForElement(ElementalEmitter& emitter, const ElementAt& first, int64_t count);
void PrefetchForResults(ElementalEmitter& emitter, const KernelPlan& kernel_plan, Index first,
                        int64_t count);

// Shares out `items` among `turns`, and does those of `turn`. If they are too few for all, the last
// turns get them, so that what is fetched is not evicted again before its use.
void ForShare(int64_t items, Value turn, Value turns, absl::FunctionRef<void(Value item)> body);

}  // namespace hilo

#endif  // HILO_CODEGEN_CPU_PREFETCH_H_
