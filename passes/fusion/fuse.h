// Groups primitives into kernels.
#ifndef HILO_PASSES_FUSION_FUSE_H_
#define HILO_PASSES_FUSION_FUSE_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "ir/module.h"

namespace hilo {

// The multiply-adds of a large dot. With fewer, a launch takes longer than the arithmetic, whoever
// does it. An estimate, not measured.
inline constexpr int64_t kLeastLibraryWork = int64_t{1} << 21;

struct FusionOptions {
  // If false, nothing follows a large dot in its kernel, so that a library can stand in for it.
  bool dot_epilogues = true;
};

// Afterwards each primitive in the entry, and in the computations of control flow and async pairs,
// is inside a fusion, and each fusion has a plan (ir/kernel_plan.h). Reshapes and copies that a
// command needs stay outside, as do constants. Other instructions are left alone, and so are the
// bodies of existing fusions.
//
// It works in two steps. Groups grow from each value that must be in memory towards its producers
// (groups.h), and then groups that run over the same positions are merged (clusters.h).
absl::StatusOr<bool> Fuse(Module& module, const FusionOptions& options = {});

}  // namespace hilo

#endif  // HILO_PASSES_FUSION_FUSE_H_
