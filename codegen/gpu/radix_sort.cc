// The records are sorted by one byte of the key at a time, the least significant first. Each pass
// is stable, so it keeps the order of the passes before it.
//
// A row is cut into chunks, with a block for each. In a pass, one launch counts each chunk's
// digits, and a second moves the records. A record's new place is the sum of three counts:
//
//   the records of the row with a smaller digit
//   those with its digit in earlier chunks
//   those with its digit that come before it in its own chunk
//
// A block has one thread for each value of a digit, which keeps that value's counts.
#include "codegen/gpu/radix_sort.h"

#include <algorithm>
#include <vector>

#include "codegen/gpu/records.h"

namespace hilo {
namespace {

constexpr int kDigitBits = 8;
constexpr int kDigits = 1 << kDigitBits;
static_assert(kDigits == kThreadsPerBlock);
constexpr int kMostRecordsOfThread = 8;  // In one tile.
// Each block of a move reads the counts of all chunks of its row.
constexpr int64_t kMostChunks = 256;
constexpr int64_t kBytesOfCounters = 10 << 10;  // In shared memory.
constexpr Type kCount = Type::Signed(32);

// The records that a block has in shared memory at once, or 0 if they are too large.
int TileFor(const Target& target, const RecordType& record) {
  const int64_t room = target.shared_memory_bytes - kBytesOfCounters - 16 * std::ssize(record);
  int each = kMostRecordsOfThread;
  while (each > 0 && int64_t{each} * kThreadsPerBlock * BytesOf(record) > room) each /= 2;
  return each * kThreadsPerBlock;
}

// The sum of `x` over the threads before this one. The block must pass a barrier between two calls.
Value SumOfEarlierThreads(Value x) {
  KernelBuilder& b = x.builder();
  const int warp_size = b.target().warp_size;
  Value sum = x;
  for (int distance = 1; distance < warp_size; distance *= 2) {
    const Value earlier = ShuffleFrom(sum, (LaneId(b) - distance) & (warp_size - 1));
    sum = sum + Select(LaneId(b) >= distance, earlier, 0);
  }
  const SharedArray totals(b, x.type(), kThreadsPerBlock / warp_size);
  b.If(Equal(LaneId(b), warp_size - 1), [&] { totals.Store(sum, WarpId(b)); });
  Barrier(b);
  for (int warp = 0; warp + 1 < kThreadsPerBlock / warp_size; ++warp) {
    sum = sum + Select(WarpId(b) > warp, totals.Load(warp), 0);
  }
  return sum - x;
}

// A bit for each lane of the warp that has the same digit.
Value LanesWithSameDigit(Value digit) {
  Value lanes;
  for (int bit = 0; bit < kDigitBits; ++bit) {
    const Value is_set = NotEqual(digit & (1 << bit), 0);
    const Value with_bit = Ballot(is_set);
    lanes = BothMasks(lanes, Select(is_set, with_bit, ~with_bit));
  }
  return lanes;
}

class RadixSorter {
 public:
  RadixSorter(FusionJob& job, const Sorting& sorting)
      : job_(job),
        sorting_(sorting),
        size_(sorting.rows * sorting.length),
        tile_(TileFor(job.target(), sorting.record)),
        chunk_(CeilDiv(CeilDiv(sorting.length, tile_), kMostChunks) * tile_),
        chunks_(CeilDiv(sorting.length, chunk_)),
        records_(job, sorting.record, 2 * size_),
        counts_(job, {kCount}, sorting.rows * chunks_ * kDigits) {}

  void Emit() {
    job_.Add(EmitRead());
    Launch count = EmitCount();
    Launch move = EmitMove();
    int64_t source = 0;  // The records go back and forth between two halves of their array.
    for (auto key = sorting_.keys.rbegin(); key != sorting_.keys.rend(); ++key) {
      for (int bit = 0; bit < key->bits; bit += kDigitBits) {
        count.immediates = move.immediates = {source, key->field, key->first_bit + bit};
        job_.Add(count);
        job_.Add(move);
        source = size_ - source;
      }
    }
    job_.Add(EmitWrite(source));
  }

 private:
  // What a block of a pass works on.
  struct Chunk {
    Value row;
    Value number;
    Value begin;  // These two are positions in the row.
    Value end;
    Value source;  // And these are where the row begins in `records_`.
    Value target;
  };

  Launch ForEachPosition(FusionKernel& kernel, int64_t length,
                         absl::FunctionRef<void(Value, Value)> body) const {
    const int64_t count = sorting_.rows * length;
    return kernel.ForEachBlock(
        CeilDiv(count, kThreadsPerBlock), kThreadsPerBlock, [&](Value block) {
          const Value i = block * kThreadsPerBlock + ThreadId(kernel.builder());
          kernel.builder().If(i < count, [&] { body(Quotient(i, length), Remainder(i, length)); });
        });
  }

  Launch EmitRead() const {
    FusionKernel kernel(job_, {.suffix = "_keys"});
    return ForEachPosition(kernel, sorting_.length, [&](Value row, Value position) {
      records_.Store(kernel, sorting_.read(kernel, row, position),
                     row * sorting_.length + position);
    });
  }

  Launch EmitWrite(int64_t source) const {
    FusionKernel kernel(job_, {.suffix = "_sorted"});
    return ForEachPosition(kernel, sorting_.kept, [&](Value row, Value position) {
      sorting_.write(kernel, row, position,
                     records_.Load(kernel, row * sorting_.length + position + source));
    });
  }

  Launch ForEachChunk(FusionKernel& kernel, absl::FunctionRef<void(const Chunk&)> body) const {
    KernelBuilder& b = kernel.builder();
    return kernel.ForEachBlock(sorting_.rows * chunks_, kThreadsPerBlock, [&](Value block) {
      const Value row = Quotient(block, chunks_);
      const Value number = Remainder(block, chunks_);
      const Value half = Convert(b.Immediate(0), b.index_type());
      body({row, number, number * chunk_, Min(number * chunk_ + chunk_, sorting_.length),
            half + row * sorting_.length, size_ - half + row * sorting_.length});
    });
  }

  Value DigitOf(ValueSpan record) const {
    KernelBuilder& b = record[0].builder();
    Value digit;
    for (const Sorting::Key& key : sorting_.keys) {
      const Value field = record[key.field];
      // A shift that suits another field may be too wide for this one.
      const Value shift = Convert(b.Immediate(2), field.type()) & (field.type().bits - 1);
      const Value own = Convert((field >> shift) & (kDigits - 1), b.index_type());
      digit = digit ? Select(Equal(b.Immediate(1), key.field), own, digit) : own;
    }
    return digit;
  }

  Value PlaceOfCount(Value row, Value chunk) const {
    return (row * chunks_ + chunk) * kDigits + ThreadId(row.builder());
  }

  Launch EmitCount() const {
    FusionKernel kernel(job_, {.suffix = "_count", .immediates = 3});
    KernelBuilder& b = kernel.builder();
    const SharedArray counts(b, kCount, kDigits);
    return ForEachChunk(kernel, [&](const Chunk& chunk) {
      counts.Store(b.Integer(kCount, 0), ThreadId(b));
      Barrier(b);
      b.For(chunk.begin + ThreadId(b), chunk.end, kThreadsPerBlock, [&](Value position) {
        counts.AtomicAdd(b.Integer(kCount, 1),
                         DigitOf(records_.Load(kernel, chunk.source + position)));
      });
      Barrier(b);
      counts_.Store(kernel, {counts.Load(ThreadId(b))}, PlaceOfCount(chunk.row, chunk.number));
    });
  }

  // Where in the row the chunk's first record with the thread's digit goes.
  Value FirstPlaceOfDigit(FusionKernel& kernel, const Chunk& chunk) const {
    KernelBuilder& b = kernel.builder();
    const Value zero = b.Integer(kCount, 0);
    const Values sums = b.For(0, chunks_, 1, {zero, zero}, [&](Value other, ValueSpan sum) {
      const Value count = counts_.Load(kernel, PlaceOfCount(chunk.row, other))[0];
      return Values{sum[0] + count, sum[1] + Select(other < chunk.number, count, 0)};
    });
    return SumOfEarlierThreads(sums[0]) + sums[1];
  }

  struct RankedRecord {
    Values record;
    Value counter;  // That of its warp and its digit.
    Value rank;     // Among the warp's records with that digit.
  };

  // A warp has a run of the tile, and takes it in order. Past the end of the row lie records with
  // the largest digit, which therefore come last.
  std::vector<RankedRecord> RankWithinWarps(FusionKernel& kernel, const Chunk& chunk, Value first,
                                            const SharedArray& counters) const {
    KernelBuilder& b = kernel.builder();
    const int warp_size = b.target().warp_size;
    const int each = tile_ / kThreadsPerBlock;
    const auto position = [&](int i) {
      return first + (WarpId(b) * each + i) * warp_size + LaneId(b);
    };
    std::vector<RankedRecord> ranked(each);
    for (int i = 0; i < each; ++i)
      ranked[i].record = records_.Load(kernel, chunk.source + Min(position(i), chunk.end - 1));
    for (int i = 0; i < each; ++i) {
      const Value digit = Select(position(i) < chunk.end, DigitOf(ranked[i].record), kDigits - 1);
      const Value peers = LanesWithSameDigit(digit);
      const auto count = [](Value lanes) { return Convert(PopulationCount(lanes), kCount); };
      const Value earlier =
          count(peers & ((Like(peers, 1) << Convert(LaneId(b), peers.type())) - 1));
      ranked[i].counter = WarpId(b) * kDigits + digit;
      // The first of the peers counts for all. Another lane may be the next to use its counter,
      // with no barrier between, and hence the atomic.
      const Value before = b.If(
          Equal(earlier, 0),
          [&] { return Values{counters.AtomicAdd(count(peers), ranked[i].counter)}; },
          [&] { return Values{b.Integer(kCount, 0)}; })[0];
      ranked[i].rank = ShuffleFrom(before, count((peers & -peers) - 1)) + earlier;
    }
    return ranked;
  }

  // Sorts the tile in shared memory, so that records of one digit are stored side by side. `place`
  // is where the next record with the thread's digit goes, and so is the result.
  Value MoveTile(FusionKernel& kernel, const Chunk& chunk, Value first, Value place) const {
    KernelBuilder& b = kernel.builder();
    const int warps = kThreadsPerBlock / b.target().warp_size;
    const SharedArray counters(b, kCount, int64_t{warps} * kDigits);
    const SharedArray distances(b, kCount,
                                kDigits);  // From a slot in the tile to a place in the row.
    const SharedRecords sorted(b, sorting_.record, tile_);
    const auto own_counter = [&](int warp) { return ThreadId(b) + warp * kDigits; };

    for (int warp = 0; warp < warps; ++warp)
      counters.Store(b.Integer(kCount, 0), own_counter(warp));
    Barrier(b);
    const std::vector<RankedRecord> ranked = RankWithinWarps(kernel, chunk, first, counters);
    Barrier(b);

    // Each counter becomes the slot of its first record.
    Values in_earlier_warps = {b.Integer(kCount, 0)};
    for (int warp = 0; warp < warps; ++warp)
      in_earlier_warps.push_back(in_earlier_warps.back() + counters.Load(own_counter(warp)));
    const Value first_slot = SumOfEarlierThreads(in_earlier_warps.back());
    for (int warp = 0; warp < warps; ++warp)
      counters.Store(first_slot + in_earlier_warps[warp], own_counter(warp));
    distances.Store(place - first_slot, ThreadId(b));
    Barrier(b);

    for (const auto& [record, counter, rank] : ranked)
      sorted.Store(record, counters.Load(counter) + rank);
    Barrier(b);
    b.For(ThreadId(b), Min(chunk.end - first, tile_), kThreadsPerBlock, [&](Value slot) {
      const Values record = sorted.Load(slot);
      records_.Store(
          kernel, record,
          chunk.target + slot + Convert(distances.Load(DigitOf(record)), b.index_type()));
    });
    return place + in_earlier_warps.back();
  }

  Launch EmitMove() const {
    FusionKernel kernel(job_, {.suffix = "_move", .immediates = 3});
    return ForEachChunk(kernel, [&](const Chunk& chunk) {
      kernel.builder().For(chunk.begin, chunk.end, tile_, {FirstPlaceOfDigit(kernel, chunk)},
                           [&](Value first, ValueSpan place) {
                             return Values{MoveTile(kernel, chunk, first, place[0])};
                           });
    });
  }

  FusionJob& job_;
  const Sorting& sorting_;
  const int64_t size_;
  const int tile_;
  const int64_t chunk_;
  const int64_t chunks_;  // Of a row.
  const ScratchRecords records_;
  const ScratchRecords counts_;  // By row, chunk and digit.
};

}  // namespace

std::optional<int64_t> LaunchesOfRadixSort(const Target& target, const Sorting& sorting) {
  constexpr int64_t kLongestRow = int64_t{1} << 30;  // Its counts have 32 bits.
  if (sorting.keys.empty() || sorting.length > kLongestRow || TileFor(target, sorting.record) == 0)
    return std::nullopt;
  int64_t launches = 2;
  for (const Sorting::Key& key : sorting.keys) launches += 2 * CeilDiv(key.bits, kDigitBits);
  return launches;
}

void EmitRadixSort(FusionJob& job, const Sorting& sorting) { RadixSorter(job, sorting).Emit(); }

}  // namespace hilo
