// A team is a group of threads in one block that compute one sum together. A unit is what a team
// computes: a row's sum, or the sums of a few neighbouring columns.
//
// Neighbouring threads must read neighbouring memory, so the data decides how teams lie. For eight
// threads and the teams a and b:
//
//   along rows (width 4, spacing 1)       a a a a b b b b
//   across columns (width 4, spacing 2)   a b a b a b a b
#ifndef HILO_CODEGEN_GPU_TEAMS_H_
#define HILO_CODEGEN_GPU_TEAMS_H_

#include <cstdint>

#include "codegen/gpu/fusion_kernel.h"
#include "codegen/kernel/blocked_sum.h"

namespace hilo {

// How many loads each thread makes if the device has threads to spare. They are all in flight at
// once, which hides the latency of memory.
inline constexpr int kTripsOfThread = 4;

// `width` threads that lie `spacing` apart. Each team has one unit of the work.
struct Teams {
  int64_t units = 0;
  int width = 1;
  int spacing = 1;
  int threads = 0;

  int64_t per_block() const { return threads / width; }
  int64_t blocks() const { return CeilDiv(units, per_block()); }
  Value Member(KernelBuilder& b) const;
  MaskedIndex Unit(FusionKernel& kernel, Value block, int lanes) const;
  // `item` for the one member that stores what the team has found.
  MaskedIndex ForLeader(KernelBuilder& b, const MaskedIndex& item) const;
};

// Teams for `units` rows of `runs` accesses each, which neighbouring threads take in turn.
Teams TeamsAlongRows(const Target& target, int64_t units, int64_t runs, int widest,
                     int64_t trips = kTripsOfThread);

// Teams for `units` neighbouring columns, only as wide as it takes to fill the device.
Teams TeamsAcrossColumns(const Target& target, int64_t units, int64_t steps);
// The most columns that may make one such unit, and leave work for every multiprocessor.
int LanesAcrossColumns(const Target& target, int64_t columns, int64_t steps);

// One member's share of a range: every `width`-th run of `lanes` positions.
class ThreadShare {
 public:
  using Body = absl::FunctionRef<Values(const MaskedIndices&, ValueSpan carried)>;

  ThreadShare(FusionKernel& kernel, const Teams& teams, int64_t size, int lanes, int unroll);

  int lanes() const { return lanes_; }

  // The same range, divided so that each member has consecutive runs. A reducer that does not
  // commute needs that.
  ThreadShare InOnePiece() const;

  // A short share has no loop, and the same indices at every walk. Then what one walk has computed
  // is still in registers for the next. With `partial`, the carried values are sums.
  Values Walk(ValueSpan initial, Body body, const PartialSums& partial = {}) const;

 private:
  int64_t turns() const { return CeilDiv(runs_, width_); }
  // The member's run at `turn`, which is below `turns_before`.
  MaskedIndex ItemAt(Value turn, int64_t turns_before) const;

  FusionKernel& kernel_;
  const Value member_;
  const int64_t width_;
  const int64_t runs_;
  const int lanes_;
  const int unroll_;
  bool is_in_one_piece_ = false;
  MaskedIndices resident_;
};

}  // namespace hilo

#endif  // HILO_CODEGEN_GPU_TEAMS_H_
