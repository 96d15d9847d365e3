// What this process may use of the machine that it runs on.
#ifndef HILO_RUNTIME_CPU_MACHINE_H_
#define HILO_RUNTIME_CPU_MACHINE_H_

#include <cstdint>
#include <string_view>

#include "absl/status/status.h"

namespace hilo {

// Of one client. Each rank takes a thread, so this bounds its devices too.
inline constexpr int kMostThreads = 4096;

// The cores in the affinity mask, or fewer if a control group bounds the processor time.
int UsableCores();

// Memory and swap, or less if a control group bounds them. The kernel promises more than this,
// and then kills the process that takes it at its word.
int64_t UsableMemoryBytes();

// Confirms that this processor has `features`, as in "+avx2,+fma,-sse4a". Those that generated
// code has no use for are not looked at.
absl::Status CheckProcessorFeatures(std::string_view features);

}  // namespace hilo

#endif  // HILO_RUNTIME_CPU_MACHINE_H_
