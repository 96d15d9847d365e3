// The network is the form whose comparisons all point one way: the first step of a merge pairs a
// run with the mirror image of the next. So a row needs no padding, since a pair whose upper end
// lies past the end of the row would never swap. The merge of two sorted runs of four compares:
//
//   step 1 (mirrored)   0-7  1-6  2-5  3-4
//   step 2              0-2  1-3  4-6  5-7
//   step 3              0-1  2-3  4-5  6-7
#include "codegen/gpu/bitonic.h"

#include <algorithm>
#include <bit>
#include <optional>

namespace hilo {
namespace {

constexpr int64_t kLargestTile = 2048;
constexpr int64_t kSmallestTile = 128;  // Short rows share one.

int Log2(int64_t power_of_two) { return std::countr_zero(static_cast<uint64_t>(power_of_two)); }

// The lower end of the `pair`-th pair, where the two ends differ in the bit `distance` and in none
// above it.
Value LowerEnd(Value pair, Value distance) { return pair + (pair & -distance); }

class Sorter {
 public:
  Sorter(FusionJob& job, const Sorting& sorting)
      : job_(job),
        sorting_(sorting),
        padded_(CeilPowerOfTwo(sorting.length)),
        piece_(std::min(padded_, LongestTile(job.target(), sorting.record))),
        pieces_in_row_(CeilDiv(sorting.length, piece_)),
        tile_(std::max(piece_, std::min({kSmallestTile, CeilPowerOfTwo(sorting.rows) * piece_,
                                         LongestTile(job.target(), sorting.record)}))),
        threads_(static_cast<int>(std::clamp<int64_t>(tile_ / 2, 1, kThreadsPerBlock))) {
    if (pieces_in_row_ > 1) scratch_.emplace(job, sorting.record, sorting.rows * sorting.length);
  }

  void Emit() {
    job_.Add(EmitTileKernel(/*merges=*/false));
    if (!scratch_) return;
    Launch far_step = EmitFarStep();
    Launch near_steps = EmitTileKernel(/*merges=*/true);
    for (int64_t run = piece_; run < padded_; run *= 2) {
      for (int64_t distance = run; distance >= piece_; distance /= 2) {
        far_step.immediates = {distance, distance == run ? 2 * run - 1 : distance};
        job_.Add(far_step);
      }
      near_steps.immediates = {2 * run == padded_};
      job_.Add(near_steps);
    }
  }

 private:
  struct Place {
    Value row;
    Value position;
    Value exists;
  };

  Place PlaceOf(Value block, Value slot) const {
    const Value piece = block * (tile_ / piece_) + Quotient(slot, piece_);
    const Value row = Quotient(piece, pieces_in_row_);
    const Value position = Remainder(piece, pieces_in_row_) * piece_ + Remainder(slot, piece_);
    return {row, position, (row < sorting_.rows) & (position < sorting_.length)};
  }

  Value InScratch(const Place& place) const { return place.row * sorting_.length + place.position; }

  void CompareAndSwap(Value lower, Value upper, absl::FunctionRef<Values(Value)> load,
                      absl::FunctionRef<void(ValueSpan, Value)> store) const {
    const Values low = load(lower);
    const Values high = load(upper);
    lower.builder().If(sorting_.precedes(high, low), [&] {
      store(high, lower);
      store(low, upper);
    });
  }

  // The steps within a piece, for distances from 2^(level - 1) down to 1.
  void EmitNearSteps(const SharedRecords& tile, Value block, Value level, bool mirrors) const {
    KernelBuilder& b = block.builder();
    b.For(0, level, 1, [&](Value step) {
      const Value distance = b.Index(1) << (level - 1 - step);
      const Value flipped = mirrors ? Select(Equal(step, 0), 2 * distance - 1, distance) : distance;
      b.For(0, tile_ / 2, threads_, [&](Value first) {
        const Value lower = LowerEnd(first + ThreadId(b), distance);
        b.If(PlaceOf(block, lower ^ flipped).exists, [&] {
          CompareAndSwap(
              lower, lower ^ flipped, [&](Value slot) { return tile.Load(slot); },
              [&](ValueSpan record, Value slot) { tile.Store(record, slot); });
        });
      });
      Barrier(b);
    });
  }

  // Sorts each piece, or finishes a merge within it. An immediate marks the last merge.
  Launch EmitTileKernel(bool merges) {
    FusionKernel kernel(job_, {.suffix = merges ? "_merge" : "_sort", .immediates = merges});
    KernelBuilder& b = kernel.builder();
    const SharedRecords tile(b, sorting_.record, tile_);
    const int64_t blocks = CeilDiv(sorting_.rows * pieces_in_row_, tile_ / piece_);
    return kernel.ForEachBlock(blocks, threads_, [&](Value block) {
      const auto for_each_slot = [&](absl::FunctionRef<void(Value, const Place&)> visit) {
        b.For(0, tile_, threads_, [&](Value first) {
          const Place place = PlaceOf(block, first + ThreadId(b));
          b.If(place.exists, [&] { visit(first + ThreadId(b), place); });
        });
      };
      for_each_slot([&](Value slot, const Place& place) {
        tile.Store(merges ? scratch_->Load(kernel, InScratch(place))
                          : sorting_.read(kernel, place.row, place.position),
                   slot);
      });
      Barrier(b);
      b.For(merges ? Log2(piece_) : 1, Log2(piece_) + 1, 1,
            [&](Value level) { EmitNearSteps(tile, block, level, /*mirrors=*/!merges); });
      const Value is_last = merges ? NotEqual(b.Immediate(0), 0) : b.Bool(!scratch_);
      for_each_slot([&](Value slot, const Place& place) {
        b.If(~is_last, [&] { scratch_->Store(kernel, tile.Load(slot), InScratch(place)); });
        b.If(is_last & (place.position < sorting_.kept),
             [&] { sorting_.write(kernel, place.row, place.position, tile.Load(slot)); });
      });
    });
  }

  // One step in global memory. The immediates are its distance, and the bits in which ends differ.
  Launch EmitFarStep() {
    FusionKernel kernel(job_, {.suffix = "_step", .immediates = 2});
    KernelBuilder& b = kernel.builder();
    const int64_t blocks = CeilDiv(sorting_.rows * padded_ / 2, kThreadsPerBlock);
    return kernel.ForEachBlock(blocks, kThreadsPerBlock, [&](Value block) {
      const Value pair = block * kThreadsPerBlock + ThreadId(b);
      const Value row = Quotient(pair, padded_ / 2);
      const Value lower =
          LowerEnd(Remainder(pair, padded_ / 2), Convert(b.Immediate(0), b.index_type()));
      const Value upper = lower ^ Convert(b.Immediate(1), b.index_type());
      b.If((row < sorting_.rows) & (upper < sorting_.length), [&] {
        CompareAndSwap(
            InScratch({row, lower}), InScratch({row, upper}),
            [&](Value index) { return scratch_->Load(kernel, index); },
            [&](ValueSpan record, Value index) { scratch_->Store(kernel, record, index); });
      });
    });
  }

  FusionJob& job_;
  const Sorting& sorting_;
  const int64_t padded_;
  const int64_t piece_;  // The part of a row that one block sorts.
  const int64_t pieces_in_row_;
  const int64_t tile_;  // The slots of a block.
  const int threads_;
  std::optional<ScratchRecords> scratch_;
};

}  // namespace

int64_t LongestTile(const Target& target, const RecordType& record) {
  const int64_t room = target.shared_memory_bytes - 16 * static_cast<int64_t>(record.size());
  int64_t tile = kLargestTile;
  while (tile > 2 && tile * BytesOf(record) > room) tile /= 2;
  return tile;
}

int64_t LaunchesOfBitonicSort(const Target& target, const Sorting& sorting) {
  // The nth merge has n steps across tiles, and one launch for those within them.
  const int64_t merges =
      Log2(CeilPowerOfTwo(CeilDiv(sorting.length, LongestTile(target, sorting.record))));
  return 1 + merges * (merges + 3) / 2;
}

void EmitBitonicSort(FusionJob& job, const Sorting& sorting) { Sorter(job, sorting).Emit(); }

}  // namespace hilo
