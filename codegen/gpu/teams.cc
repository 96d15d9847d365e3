#include "codegen/gpu/teams.h"

#include <algorithm>

#include "codegen/gpu/access_plan.h"

namespace hilo {
namespace {

// Threads side by side along the data, so that they read whole sectors.
constexpr int kFewestNeighbours = 8;

}  // namespace

Value Teams::Member(KernelBuilder& b) const {
  return Remainder(Quotient(ThreadId(b), spacing), width);
}

MaskedIndex Teams::Unit(FusionKernel& kernel, Value block, int lanes) const {
  const Value thread = ThreadId(kernel.builder());
  Value unit = block * per_block() + Remainder(thread, spacing);
  if (width * spacing < threads) unit = unit + Quotient(thread, width * spacing) * spacing;
  return kernel.Bind(unit, units, blocks() * per_block(), lanes);
}

MaskedIndex Teams::ForLeader(KernelBuilder& b, const MaskedIndex& item) const {
  return {item.at, width == 1 ? item.mask : BothMasks(item.mask, Equal(Member(b), 0))};
}

Teams TeamsAlongRows(const Target& target, int64_t units, int64_t runs, int widest, int64_t trips) {
  int64_t width = CeilPowerOfTwo(CeilDiv(runs, trips));
  while (width < runs && (width < kFewestNeighbours || units * width < ThreadsToFill(target))) {
    width *= 2;
  }
  Teams teams = {.units = units, .width = static_cast<int>(std::min<int64_t>(width, widest))};
  teams.threads = std::max(teams.width, BlockSizeFor(target, units * teams.width));
  return teams;
}

Teams TeamsAcrossColumns(const Target& target, int64_t units, int64_t steps) {
  Teams teams = {.units = units};
  const int64_t narrowest = std::min<int64_t>(kFewestNeighbours, CeilPowerOfTwo(units));
  while (units * teams.width < ThreadsToFill(target) && 2 * teams.width * kTripsOfThread <= steps &&
         2 * teams.width * narrowest <= kThreadsPerBlock) {
    teams.width *= 2;
  }
  const int block = BlockSizeFor(target, units * teams.width);
  teams.threads = std::max(block, static_cast<int>(teams.width * narrowest));
  teams.spacing = std::min(teams.threads / teams.width, target.warp_size);
  return teams;
}

int LanesAcrossColumns(const Target& target, int64_t columns, int64_t steps) {
  constexpr int kWidest = kThreadsPerBlock / kFewestNeighbours;
  int lanes =
      LanesToSpare(target, columns * std::clamp<int64_t>(steps / kTripsOfThread, 1, kWidest));
  while (lanes > 1 && columns / lanes / kFewestNeighbours < target.multiprocessors) lanes /= 2;
  return lanes;
}

ThreadShare::ThreadShare(FusionKernel& kernel, const Teams& teams, int64_t size, int lanes,
                         int unroll)
    : kernel_(kernel),
      member_(teams.Member(kernel.builder())),
      width_(teams.width),
      runs_(size / lanes),
      lanes_(lanes),
      unroll_(unroll) {
  if (turns() > unroll_) return;
  for (int64_t turn = 0; turn < turns(); ++turn)
    resident_.push_back(ItemAt(kernel.builder().Index(turn), turn + 1));
}

ThreadShare ThreadShare::InOnePiece() const {
  ThreadShare piece = *this;
  piece.is_in_one_piece_ = true;
  piece.resident_.clear();
  return piece;
}

MaskedIndex ThreadShare::ItemAt(Value turn, int64_t turns_before) const {
  if (is_in_one_piece_)
    return kernel_.Bind(member_ * turns() + turn, runs_, width_ * turns(), lanes_);
  return kernel_.Bind(turn * width_ + member_, runs_, turns_before * width_, lanes_);
}

Values ThreadShare::Walk(ValueSpan initial, Body body, const PartialSums& partial) const {
  if (!resident_.empty()) return body(resident_, initial);
  KernelBuilder& b = kernel_.builder();
  const auto loop = [&](Value begin, Value end, int unroll, int64_t turns_before, ValueSpan start) {
    return b.For(begin, end, unroll, start, [&](Value first, ValueSpan carried) {
      MaskedIndices items;
      for (int i = 0; i < unroll; ++i) items.push_back(ItemAt(first + i, turns_before));
      return body(items, carried);
    });
  };
  const int64_t whole = runs_ / (width_ * unroll_) * unroll_;
  const Values carried = SumInBlocks(
      WholeRange(b, whole), kLongestChain / unroll_ * unroll_, initial, partial,
      [&](Value begin, Value end, ValueSpan sum) { return loop(begin, end, unroll_, whole, sum); });
  return loop(b.Index(whole), b.Index(turns()), 1, turns(), carried);
}

}  // namespace hilo
