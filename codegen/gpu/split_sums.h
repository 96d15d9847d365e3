// Where a matmul's finished sums go.
//
// A matmul with too few tiles to fill the device splits its steps among blocks. Each split writes
// its sums to the scratch buffer, and a second launch adds them in a fixed order, so the result is
// the same on every run. Whichever kernel has the totals also computes what is fused after the
// matmul.
#ifndef HILO_CODEGEN_GPU_SPLIT_SUMS_H_
#define HILO_CODEGEN_GPU_SPLIT_SUMS_H_

#include <cstdint>
#include <vector>

#include "codegen/gpu/fusion_kernel.h"

namespace hilo {

class SplitSums {
 public:
  // `results` are the numbers of the fusion's results that follow from `matmul`. This reserves
  // scratch memory, and so must come before the fusion's first kernel.
  SplitSums(FusionJob& job, const Instruction& matmul, int64_t splits, Int64s results);
  // For the hero, which all results follow from.
  SplitSums(FusionJob& job, int64_t splits);

  // What Write does for a sum at `at`.
  Demand DemandAt(FusionKernel& kernel, Index at) const;
  // Takes one split's `sums`, in the accumulator's type, at `places` in the matmul's result.
  void Write(FusionKernel& kernel, Value split, absl::Span<const MaskedIndex> places,
             ValueSpan sums) const;
  // Adds the launch that sums the splits, if there are several.
  void Finish() const;

 private:
  void WriteTotals(FusionKernel& kernel, absl::Span<const MaskedIndex> places,
                   ValueSpan totals) const;
  Demand DemandOfTotal(Index at) const;

  FusionJob& job_;
  const Instruction& matmul_;
  const ElementType type_;
  const int64_t size_;
  const int64_t splits_;
  const Int64s results_;
  int64_t scratch_offset_ = 0;
};

}  // namespace hilo

#endif  // HILO_CODEGEN_GPU_SPLIT_SUMS_H_
