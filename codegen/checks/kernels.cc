// A kernel has three parts. Each thread scans a share of the buffer, a vector at a time. The shares
// meet in the header of the site's record. Whoever adds the last one writes the log's entry.
#include "codegen/checks/kernels.h"

#include <algorithm>
#include <utility>

#include "codegen/checks/measures.h"
#include "codegen/gpu/gpu_builder.h"
#include "ir/status.h"

namespace hilo {
namespace {

namespace record = check_record;

enum BufferArgument : uint8_t { kData, kRecord, kTrips, kBufferCount };
enum ImmediateArgument : uint8_t { kBytes, kTasks, kLoops, kCapacity, kImmediateCount };
constexpr int kSecondCapacity = kImmediateCount;  // Only the kernel for both checks has it.

constexpr Type kWord = Type::Unsigned(64);

// The sizes below follow from the sizes of caches and warps. None was tuned by measuring.
constexpr int64_t kCpuTaskBytes = 16 << 10;
constexpr int64_t kCpuTasksPerScan = 1 << 16;  // So that a scan's counts fit 32 bits.
constexpr int64_t kCpuBytesPerCycle = 8;

// Loops check many small arrays, for which a whole block would spend its time on shuffles.
constexpr int64_t kMostBytesForThread = 64;
constexpr int64_t kMostBytesForWarp = 1024;
constexpr int kGpuBlockThreads = 256;
// Of each thread in a block. Narrow elements get fewer, for as many elements as f32 has: they take
// longer to measure than to load, and gfx942 would spill.
constexpr int kGpuLoadsInFlight = 4;
constexpr int64_t kGpuBlocksPerMultiprocessor = 8;

Value Combine(AtomicOperation operation, Value a, Value b) {
  if (operation == AtomicOperation::kAdd) return a + b;
  return operation == AtomicOperation::kXor ? a ^ b : Max(a, b);
}

// A measure may have more values than its kind does. Those are a checksum's, whose record follows.
class Checker {
 public:
  Checker(KernelBuilder& b, CheckKind kind, Measure measure)
      : b_(b),
        kind_(kind),
        measure_(std::move(measure)),
        register_(Type::Unsigned(std::max<int>(measure_.unit.bits, 32))),
        lanes_(8 * b.target().vector_bytes /
               (b.target().is_gpu() ? measure_.unit.bits : register_.bits)),
        vector_bytes_(lanes_ * measure_.unit.bits / 8),
        vectors_(b.Immediate(kBytes) / vector_bytes_) {}

  void EmitForCpu() {
    b_.For(b_.TaskBegin(), b_.TaskEnd(), kCpuTasksPerScan, [&](Value begin) {
      const Value end = Min(begin + kCpuTasksPerScan, b_.TaskEnd());
      const Values share = b_.For(begin, end, 1, Zeros(1), [&](Value task, ValueSpan so_far) {
        return CombineAll(so_far, ScanTask(task));
      });
      Contribute(WithTail(share, Equal(end, b_.Immediate(kTasks))), end - begin);
    });
  }

  void EmitForGpu(int threads) {
    const Value first = BlockId(b_) * threads + ThreadId(b_);
    const int loads = threads < kGpuBlockThreads
                          ? 1
                          : kGpuLoadsInFlight * std::min<int>(measure_.unit.bits, 32) / 32;
    const Values own = WithTail(
        Scan(measure_.of, first, vectors_, b_.Immediate(kTasks) * threads, loads), Equal(first, 0));
    const Values share = ReduceAcrossThreads(
        own, threads, threads, [&](ValueSpan x, ValueSpan y) { return CombineAll(x, y); });
    b_.If(Equal(ThreadId(b_), 0), [&] { Contribute(share, b_.Index(1)); });
  }

 private:
  Values CombineAll(ValueSpan x, ValueSpan y) const {
    Values combined;
    for (size_t i = 0; i < x.size(); ++i) {
      combined.push_back(Combine(measure_.combinations[i], x[i], y[i]));
    }
    return combined;
  }

  Values CombineLanes(Values values) const {
    for (int half = values[0].lanes() / 2; half > 0; half /= 2) {
      for (size_t i = 0; i < values.size(); ++i) {
        values[i] = Combine(measure_.combinations[i], ExtractLanes(values[i], 0, half),
                            ExtractLanes(values[i], half, half));
      }
    }
    return values;
  }

  // A CPU keeps its lanes apart until the end. On a GPU each would take a register.
  Values Accumulate(ValueSpan totals, const Values& measured) const {
    return CombineAll(totals, b_.target().is_gpu() ? CombineLanes(measured) : measured);
  }

  Values Zeros(int lanes) {
    return Values(measure_.combinations.size(), b_.Integer(register_.WithLanes(lanes), 0));
  }

  // Most arrays are finite, so the cheaper formula comes first. If it does not hold, the task is
  // scanned again, while it is still in the first-level cache.
  Values ScanTask(Value task) {
    const int64_t count = kCpuTaskBytes / vector_bytes_;
    const auto scan = [&](const Measure::Formula& formula) {
      return Scan(formula, task * count, Min((task + 1) * count, vectors_), b_.Index(1), 1);
    };
    if (!measure_.assuming_finite) return scan(measure_.of);
    const Values totals = scan(measure_.assuming_finite);
    return b_.If(
        measure_.were_all_finite(totals), [&] { return totals; },
        [&] { return scan(measure_.of); });
  }

  // Measures the whole vectors from `begin` to `end`.
  // Each trip starts `loads` loads before it uses any. One that would pass the end reads the last
  // vector, which needs no branch, and does not count.
  Values Scan(const Measure::Formula& formula, Value begin, Value end, Value step, int loads) {
    const bool is_gpu = b_.target().is_gpu();
    const Values zeros = Zeros(is_gpu ? 1 : lanes_);
    const Values totals = b_.For(begin, end, step * loads, zeros, [&](Value first, ValueSpan old) {
      Values units;
      for (int k = 0; k < loads; ++k) {
        const Value i = k == 0 ? first : Min(first + step * k, end - 1);
        units.push_back(b_.Load(measure_.unit.WithLanes(lanes_), b_.Buffer(kData), i * lanes_,
                                {.alignment = is_gpu ? vector_bytes_ : 1}));
      }
      Values sums(old.begin(), old.end());
      for (int k = 0; k < loads; ++k) {
        const Value i = first + step * k;
        const Values more = Accumulate(sums, formula(Convert(units[k], register_), i * lanes_));
        for (size_t j = 0; j < sums.size(); ++j) {
          sums[j] = k == 0 ? more[j] : Select(i < end, more[j], sums[j]);
        }
      }
      return sums;
    });
    return CombineLanes(totals);
  }

  // Adds the bytes after the last whole vector, if `is_mine`.
  Values WithTail(const Values& totals, Value is_mine) {
    const Value bytes = b_.Immediate(kBytes) - vectors_ * vector_bytes_;
    if (b_.target().is_gpu() && kind_ == CheckKind::kFloat) {  // A mask would be a branch a lane.
      const Value first = vectors_ * lanes_;
      const Value count = Select(is_mine, bytes / (measure_.unit.bits / 8), 0);
      return b_.For(first, first + count, 1, totals, [&](Value i, ValueSpan so_far) {
        const Value unit = b_.Load(measure_.unit, b_.Buffer(kData), i);
        return CombineAll(so_far, measure_.of(Convert(unit, register_), i));
      });
    }
    return b_.If(
        is_mine & (bytes > 0), [&] { return CombineAll(totals, CombineLanes(MeasureTail(bytes))); },
        [&] { return totals; });
  }

  // A checksum's last word may be partial, and is padded with zeros.
  Values MeasureTail(Value bytes) {
    const auto starts_within = [&](Type piece) {
      const Type numbers = Type::Signed(32).WithLanes(8 * vector_bytes_ / piece.bits);
      return b_.LaneNumbers(numbers) * (piece.bits / 8) < Convert(bytes, numbers);
    };
    const Type piece = kind_ == CheckKind::kChecksum ? Type::Unsigned(8) : measure_.unit;
    const Value mask = starts_within(piece);
    const Value loaded = b_.Load(piece.WithLanes(mask.lanes()), b_.Buffer(kData),
                                 vectors_ * mask.lanes(), {.mask = mask});
    const Value units = Reinterpret(loaded, measure_.unit.WithLanes(lanes_));
    Values measured = measure_.of(Convert(units, register_), vectors_ * lanes_);
    for (Value& value : measured) value = Select(starts_within(measure_.unit), value, 0);
    return measured;
  }

  // Adds the share of `tasks` tasks to the sums, and leaves them zero again if it is the last.
  void Contribute(Values share, Value tasks) {
    const Value header = b_.Buffer(kRecord);
    const Value all = b_.Immediate(kTasks);
    for (Value& value : share) value = Convert(value, kWord);
    share.push_back(b_.Bool(true));
    Values totals = b_.If(
        Equal(tasks, all), [&] { return share; },
        [&] {
          for (size_t i = 0; i + 1 < share.size(); ++i) {
            b_.Atomic(measure_.combinations[i], SumAt(i), 0, share[i]);
          }
          b_.Fence(b_.target().device_scope, /*release=*/true);
          const Value before =
              b_.Atomic(AtomicOperation::kAdd, header, record::kFinishedTasks, tasks);
          Values unfinished = share;
          unfinished.back() = b_.Bool(false);
          return b_.If(
              Equal(before + tasks, all), [&] { return TakeSums(); }, [&] { return unfinished; });
        });
    const Value is_whole = totals.back();
    totals.pop_back();
    b_.If(is_whole, [&] {
      const size_t own = record::ValueWords(kind_);
      Append(kind_, b_.Buffer(kRecord), b_.Immediate(kCapacity), ValueSpan(totals).first(own));
      if (totals.size() == own) return;
      Append(CheckKind::kChecksum, SecondRecord(), b_.Immediate(kSecondCapacity),
             ValueSpan(totals).subspan(own));
    });
  }

  Values TakeSums() {
    const auto take = [&](Value words, int64_t place) {
      return b_.Atomic(AtomicOperation::kExchange, words, place, b_.Integer(kWord, 0));
    };
    b_.Fence(b_.target().device_scope, /*release=*/false);
    take(b_.Buffer(kRecord), record::kFinishedTasks);
    Values sums;
    for (size_t i = 0; i < measure_.combinations.size(); ++i) sums.push_back(take(SumAt(i), 0));
    sums.push_back(b_.Bool(true));
    return sums;
  }

  Value SecondRecord() {
    const Value entry_words = b_.Immediate(kLoops) + record::ValueWords(kind_);
    return b_.Offset(b_.Buffer(kRecord), kWord,
                     b_.Immediate(kCapacity) * entry_words + record::kHeaderWords);
  }

  // The address at which the shares of one of the measure's values meet.
  Value SumAt(int64_t value) {
    const int64_t own = record::ValueWords(kind_);
    return value < own ? b_.Offset(b_.Buffer(kRecord), kWord, b_.Index(record::kSums + value))
                       : b_.Offset(SecondRecord(), kWord, b_.Index(record::kSums + value - own));
  }

  // These three work on the record that Append was last given.
  Value Header(int64_t place) { return b_.Load(kWord, record_, place); }
  void SetHeader(int64_t place, Value value) { b_.Store(value, record_, place); }

  void StoreEntry(Value number, ValueSpan values) {
    const Value loops = b_.Immediate(kLoops);
    const Value place = Convert(number, loops.type()) * (loops + values.size());
    const Value entry = b_.Offset(record_, kWord, place + record::kHeaderWords);
    for (size_t i = 0; i < values.size(); ++i) b_.Store(values[i], entry, i);
    b_.For(0, loops, 1, [&](Value i) {
      b_.Store(b_.Load(kWord, b_.Buffer(kTrips), i), entry, i + values.size());
    });
  }

  void Append(CheckKind kind, Value words, Value entries, ValueSpan values) {
    record_ = words;
    const Value run = Header(record::kRuns);
    const Value capacity = Convert(entries, kWord);
    SetHeader(record::kRuns, run + 1);
    kind == CheckKind::kFloat ? AppendFloatCheck(values, run, capacity)
                              : AppendChecksum(values, run, capacity);
  }

  void AppendFloatCheck(ValueSpan values, Value run, Value capacity) {
    const auto keep = [&](record::FloatEntry entry) {
      SetHeader(record::kRunOfEntry + entry, run + 1);
      StoreEntry(b_.Index(entry), values);
    };
    const auto keep_first = [&](record::FloatEntry entry, Value count) {
      b_.If((count > 0) & Equal(Header(record::kRunOfEntry + entry), 0), [&] { keep(entry); });
    };
    keep_first(record::kFirstNan, values[record::kNans]);
    keep_first(record::kFirstInfinity, values[record::kInfinities]);
    keep(record::kLast);

    const Value laps = run / record::kHistoryEntries;
    const Value below_stride = Select(laps > 0, ~uint64_t{0} >> CountLeadingZeros(laps | 1), 0);
    const Value entry = run % record::kHistoryEntries + record::kFloatEntries;
    b_.If(Equal(run & below_stride, 0) & (entry < capacity), [&] { StoreEntry(entry, values); });
  }

  void AppendChecksum(ValueSpan values, Value run, Value capacity) {
    b_.If(run < capacity, [&] { StoreEntry(run, values); });
    b_.If(run >= capacity, [&] {
      const Value hash = values[record::kHashXor] << 32 | (values[record::kHashSum] & 0xffffffff);
      const Value mixed = (Header(record::kFolded) + hash) * uint64_t{0x9e3779b97f4a7c15};
      SetHeader(record::kFolded, mixed ^ mixed >> 32);
    });
  }

  KernelBuilder& b_;
  const CheckKind kind_;
  const Measure measure_;
  const Type register_;  // Of one unit.
  const int lanes_;
  const int vector_bytes_;  // In memory.
  const Value vectors_;     // The whole ones in the buffer.
  Value record_;
};

Launch DivideWork(const Target& target, int64_t bytes) {
  if (!target.is_gpu()) {
    return {.tasks = std::max<int64_t>(CeilDiv(bytes, kCpuTaskBytes), 1),
            .cost = bytes / kCpuBytesPerCycle};
  }
  if (bytes <= kMostBytesForThread) return {};
  if (bytes <= kMostBytesForWarp) return {.threads_per_block = target.warp_size};
  return {.tasks = std::min(
              CeilDiv(bytes, int64_t{kGpuBlockThreads} * kGpuLoadsInFlight * target.vector_bytes),
              target.multiprocessors * kGpuBlocksPerMultiprocessor),
          .threads_per_block = kGpuBlockThreads};
}

}  // namespace

Launch CheckKernelEmitter::Check(const CheckSite& site) {
  const int64_t bytes = site.shape.byte_size();
  Launch launch = DivideWork(module_.target(), bytes);
  const bool is_float = site.kind == CheckKind::kFloat;
  const ElementType type = is_float ? ComponentType(site.shape.type()) : ElementType::kU32;
  const int threads = launch.threads_per_block;
  const auto [known, is_new] = checks_.try_emplace({site.kind, type, threads});
  if (is_new) {
    KernelBuilder b(module_, is_float ? StrCat("float_check_", type) : "checksum",
                    {kBufferCount, kImmediateCount, threads});
    Checker checker(b, site.kind, MeasureFor(site.kind, type));
    module_.target().is_gpu() ? checker.EmitForGpu(threads) : checker.EmitForCpu();
    known->second = b.kernel();
  }
  launch.kernel = first_kernel_ + known->second;
  launch.immediates = {bytes, launch.tasks, std::ssize(site.loops), site.capacity};
  return launch;
}

// A checksum's unit is a word, so only floats of that width can share its loads. On a GPU the two
// together would take more registers, to a gain that has not been measured.
bool CheckKernelEmitter::CanCheckBoth(const Shape& shape) const {
  return !module_.target().is_gpu() && ComponentType(shape.type()) == ElementType::kF32;
}

Launch CheckKernelEmitter::CheckBoth(const CheckSite& float_check, const CheckSite& checksum) {
  if (!check_both_) {
    KernelBuilder b(module_, "float_check_and_checksum", {kBufferCount, kImmediateCount + 1, 1});
    Checker(b, CheckKind::kFloat, FloatAndChecksumMeasure()).EmitForCpu();
    check_both_ = b.kernel();
  }
  const int64_t bytes = checksum.shape.byte_size();
  Launch launch = DivideWork(module_.target(), bytes);
  launch.kernel = first_kernel_ + *check_both_;
  launch.immediates = {bytes, launch.tasks, std::ssize(checksum.loops), float_check.capacity,
                       checksum.capacity};
  return launch;
}

Launch CheckKernelEmitter::CountTrip() {
  if (!count_trip_) {
    KernelBuilder b(module_, "count_trip", {.buffers = 1});
    b.Store(b.Load(kWord, b.Buffer(0), 0) + 1, b.Buffer(0), 0);
    count_trip_ = b.kernel();
  }
  return {.kernel = first_kernel_ + *count_trip_};
}

}  // namespace hilo
