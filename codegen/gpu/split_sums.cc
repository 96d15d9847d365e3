#include "codegen/gpu/split_sums.h"

#include <utility>

#include "codegen/gpu/access_plan.h"
#include "codegen/gpu/teams.h"
#include "codegen/kernel/elementwise.h"
#include "ir/contraction.h"

namespace hilo {

SplitSums::SplitSums(FusionJob& job, const Instruction& matmul, int64_t splits, Int64s results)
    : job_(job),
      matmul_(matmul),
      type_(AccumulatorType(matmul)),
      size_(matmul.shape().element_count()),
      splits_(splits),
      results_(std::move(results)) {
  if (splits > 1) scratch_offset_ = job.ReserveScratch(splits * size_ * ByteWidth(type_));
}

SplitSums::SplitSums(FusionJob& job, int64_t splits)
    : SplitSums(job, job.hero(), splits, Sequence(std::ssize(job.kernel_plan.results))) {}

Demand SplitSums::DemandOfTotal(Index at) const {
  Demand demand = {.stores = {at}};
  for (const int64_t i : results_) demand.elements.push_back({job_.kernel_plan.results[i], at});
  return demand;
}

Demand SplitSums::DemandAt(FusionKernel& kernel, Index at) const {
  if (splits_ == 1) return DemandOfTotal(at);
  return {.stores = {kernel.context().MultiplyAdd(kernel.context().Variable(splits_), size_, at)}};
}

void SplitSums::Write(FusionKernel& kernel, Value split, absl::Span<const MaskedIndex> places,
                      ValueSpan sums) const {
  if (splits_ == 1) return WriteTotals(kernel, places, sums);
  const Index own = kernel.emitter().Bind(split, splits_);
  for (size_t i = 0; i < places.size(); ++i) {
    kernel.emitter().indices().Store({type_, sums[i]}, kernel.Scratch(scratch_offset_),
                                     kernel.context().MultiplyAdd(own, size_, places[i].at),
                                     places[i].mask);
  }
}

// All loads come before the first store, since a result may share the buffer of an operand.
void SplitSums::WriteTotals(FusionKernel& kernel, absl::Span<const MaskedIndex> places,
                            ValueSpan totals) const {
  ElementalEmitter& emitter = kernel.emitter();
  for (size_t i = 0; i < places.size(); ++i) {
    emitter.Define(&matmul_, places[i].at,
                   {EmitConvert({type_, totals[i]}, matmul_.shape().type())});
    for (const int64_t result : results_)
      emitter.Get(job_.kernel_plan.results[result], places[i].at);
  }
  for (const auto& [at, mask] : places) {
    for (const int64_t result : results_) {
      emitter.StoreResult(result, at, emitter.Get(job_.kernel_plan.results[result], at), mask);
    }
  }
}

void SplitSums::Finish() const {
  if (splits_ == 1) return;
  FusionKernel kernel(job_, {.suffix = "_sum"});
  ElementalEmitter& emitter = kernel.emitter();
  KernelBuilder& b = kernel.builder();
  const int lanes = ChooseLanes(
      emitter, size_, [&](Index at) { return DemandOfTotal(at); },
      LanesAcrossColumns(job_.target(), size_, splits_));
  const Teams teams = TeamsAcrossColumns(job_.target(), size_ / lanes, splits_);
  job_.Add(kernel.ForEachBlock(teams.blocks(), teams.threads, [&](Value block) {
    const MaskedIndex unit = teams.Unit(kernel, block, lanes);
    const auto add_splits = [&](const MaskedIndices& splits, ValueSpan carried) {
      Value sum = carried[0];
      for (const MaskedIndex& split : splits) {
        const Index at = kernel.context().MultiplyAdd(split.at, size_, unit.at);
        const Value x = emitter.indices().Load(type_, kernel.Scratch(scratch_offset_), at).real;
        sum = sum + (split.mask ? Select(split.mask, x, 0) : x);
      }
      return Values{sum};
    };
    const Value zero = b.Integer(RegisterType(type_).WithLanes(lanes), 0);
    const Values own =
        ThreadShare(kernel, teams, splits_, /*lanes=*/1, kTripsOfThread)
            .Walk({zero}, add_splits, IsFloat(type_) ? PlainPartialSums() : PartialSums());
    const Values total = ReduceAcrossThreads(
        own, teams.width, teams.threads,
        [](ValueSpan left, ValueSpan right) { return Values{left[0] + right[0]}; }, teams.spacing);
    WriteTotals(kernel, {teams.ForLeader(b, unit)}, total);
  }));
}

}  // namespace hilo
