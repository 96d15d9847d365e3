#include "codegen/cpu/word_sort.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

#include "ir/shape.h"

namespace hilo {
namespace {

// The network does n log^2 n work, and is the faster while the words fit the first-level cache.
// The bound is that of 8-byte words in 32 KiB, and has no measurement of its own.
constexpr int64_t kLongestNetwork = 4096;

constexpr int kDigitBits = 8;
constexpr int kDigits = 1 << kDigitBits;
constexpr Type kCounter = Type::Unsigned(32);

// The words of two vectors, on their way through the network. Each stage shuffles the partners to
// face each other, and they stay where that leaves them: a stage is two shuffles, a minimum and a
// maximum. With two lanes, ordering each word i with word i ^ 1:
//
//   low  = w0 w1     shuffles     w0 w2     min, max     low  = new w0, new w2
//   high = w2 w3                  w1 w3                  high = new w1, new w3
class Block {
 public:
  Block(KernelBuilder& b, Type vector, Value words, Value first)
      : lanes_(vector.lanes),
        low_(b.Load(vector, words, first)),
        high_(b.Load(vector, words, first + lanes_)),
        place_(2 * lanes_) {
    std::iota(place_.begin(), place_.end(), 0);
  }

  void Sort() {
    for (int size = 2; size <= 2 * lanes_; size *= 2) {
      Exchange(size - 1);
      Merge(size / 2);
    }
  }

  // Sorts each run of `size` words, which must be bitonic.
  void Merge(int size) {
    for (int distance = size / 2; distance > 0; distance /= 2) Exchange(distance);
  }

  void Store(Value words, Value first) const {
    const std::span<const int> places = place_;
    words.builder().Store(Gather(places.first(lanes_)), words, first);
    words.builder().Store(Gather(places.last(lanes_)), words, first + lanes_);
  }

 private:
  Value Gather(std::span<const int> places) const {
    const bool is_whole = std::ranges::is_sorted(places) && places[0] % lanes_ == 0 &&
                          places.back() == places[0] + lanes_ - 1;
    return !is_whole ? Shuffle(low_, high_, places) : places[0] == 0 ? low_ : high_;
  }

  // Orders each word i with word i ^ `flip`.
  void Exchange(int flip) {
    std::vector<int> lower;
    std::vector<int> upper;
    for (int i = 0; i < 2 * lanes_; ++i) {
      if (i > (i ^ flip)) continue;
      const int lane = static_cast<int>(lower.size());
      lower.push_back(std::exchange(place_[i], lane));
      upper.push_back(std::exchange(place_[i ^ flip], lanes_ + lane));
    }
    const Value a = Gather(lower);
    const Value b = Gather(upper);
    low_ = Min(a, b);
    high_ = Max(a, b);
  }

  int lanes_;
  Value low_;
  Value high_;
  std::vector<int> place_;  // Of each word, among the lanes of the two.
};

Value Reversed(Value x) { return ExtractLanes(x, x.lanes() - 1, x.lanes(), -1); }

// for (x = first; goes_on(x); x = step(x)), where `step` is also the body.
void Repeat(Value first, absl::FunctionRef<Value(Value)> goes_on,
            absl::FunctionRef<Value(Value)> step) {
  first.builder().While(
      {first}, [&](ValueSpan x) { return goes_on(x[0]); },
      [&](ValueSpan x) { return Values{step(x[0])}; });
}

// The tables of a radix sort: for each pass, a counter for each value of that pass's digit.
class RadixCounters {
 public:
  RadixCounters(Value counters, Type word, int low_bit)
      : b_(counters.builder()), counters_(counters), word_(word), low_bit_(low_bit) {}

  void CountDigits(Value words, Value count, int64_t passes) const {
    const Value zeros = b_.Integer(kCounter.WithLanes(16), 0);
    b_.For(0, passes * kDigits, zeros.lanes(), [&](Value i) { b_.Store(zeros, counters_, i); });
    b_.For(0, count, 1, [&](Value i) {
      const Value word = b_.Load(word_, words, i);
      for (int pass = 0; pass < passes; ++pass) PostIncrement(CounterOf(word, b_.Index(pass)));
    });
  }

  // Whether some word has another digit than the first word.
  Value DigitVaries(Value words, Value count, Value pass) const {
    const Value counter = CounterOf(b_.Load(word_, words, 0), pass);
    return Convert(b_.Load(kCounter, counters_, counter), count.type()) < count;
  }

  // Turns the counts into the places where each digit's words start, and moves the words there.
  void Distribute(Value from, Value to, Value count, Value pass) const {
    b_.For(0, kDigits, 1, {b_.Integer(kCounter, 0)}, [&](Value digit, ValueSpan start) {
      const Value size = b_.Load(kCounter, counters_, pass * kDigits + digit);
      b_.Store(start[0], counters_, pass * kDigits + digit);
      return Values{start[0] + size};
    });
    b_.For(0, count, 1, [&](Value i) {
      const Value word = b_.Load(word_, from, i);
      b_.Store(word, to, PostIncrement(CounterOf(word, pass)));
    });
  }

 private:
  Value CounterOf(Value word, Value pass) const {
    const Value digit = (word >> Convert(pass * kDigitBits + low_bit_, word_)) & (kDigits - 1);
    return Convert(digit, b_.index_type()) + pass * kDigits;
  }

  Value PostIncrement(Value counter) const {
    const Value before = b_.Load(kCounter, counters_, counter);
    b_.Store(before + 1, counters_, counter);
    return before;
  }

  KernelBuilder& b_;
  Value counters_;
  Type word_;
  int low_bit_;
};

}  // namespace

WordSorter::WordSorter(KernelBuilder& b, Type word, int64_t capacity, int64_t slack)
    : b_(b), capacity_(capacity) {
  const int bytes = word.bits / 8;
  const int64_t half = static_cast<int64_t>(std::bit_ceil<uint64_t>(CeilDiv(capacity, 2)));
  vector_ = word.WithLanes(std::min<int64_t>(b.target().vector_bytes / bytes, half));
  words_ =
      b.AllocateThreadScratch((capacity + std::max<int64_t>(slack, 2 * vector_.lanes)) * bytes);
  if (capacity <= kLongestNetwork) return;
  spare_ = b.AllocateThreadScratch((capacity + slack) * bytes);
  counters_ = b.AllocateThreadScratch(bytes * kDigits * sizeof(uint32_t));
}

Value WordSorter::Sort(Value count, int low_bit, int high_bit) const {
  if (capacity_ > kLongestNetwork) return SortByRadix(count, low_bit, high_bit);
  SortByNetwork(count);
  return words_;
}

// Every exchange puts the smaller word first. So the words that would fill the array to a power of
// two count as the largest, never move, and need not exist.
void WordSorter::SortByNetwork(Value count) const {
  const int block_size = 2 * vector_.lanes;
  const Value end = (count + (block_size - 1)) & -block_size;
  b_.If(count < end,
        [&] { b_.Store(b_.Integer(vector_.WithLanes(block_size), -1), words_, count); });
  const auto for_each_block = [&](absl::FunctionRef<void(Block&)> work) {
    b_.For(0, end, block_size, [&](Value first) {
      Block block(b_, vector_, words_, first);
      work(block);
      block.Store(words_, first);
    });
  };
  for_each_block([](Block& block) { block.Sort(); });
  if (capacity_ <= block_size) return;
  const auto merge_runs = [&](Value run) {
    ExchangeVectors(end, run, /*mirrored=*/true);
    Repeat(
        run >> 1, [&](Value distance) { return distance >= block_size; },
        [&](Value distance) {
          ExchangeVectors(end, distance, /*mirrored=*/false);
          return distance >> 1;
        });
    for_each_block([&](Block& block) { block.Merge(block_size); });
    return run << 1;
  };
  Repeat(b_.Index(block_size), [&](Value run) { return run < end; }, merge_runs);
}

// Orders the two halves of each run of 2 `distance` words, word by word: side by side, or from the
// middle outward if `mirrored`.
void WordSorter::ExchangeVectors(Value end, Value distance, bool mirrored) const {
  const auto face = [&](Value vector) { return mirrored ? Reversed(vector) : vector; };
  const auto exchange = [&](Value upper) {
    const Value lower = upper ^ (mirrored ? distance * 2 - vector_.lanes : distance);
    const Value x = b_.Load(vector_, words_, lower);
    const Value y = face(b_.Load(vector_, words_, upper));
    b_.Store(Min(x, y), words_, lower);
    b_.Store(face(Max(x, y)), words_, upper);
    return (upper + vector_.lanes) | distance;
  };
  Repeat(distance, [&](Value upper) { return upper < end; }, exchange);
}

// From the least significant digit. One pass counts all digits, and a digit that is the same in all
// words is skipped.
Value WordSorter::SortByRadix(Value count, int low_bit, int high_bit) const {
  const int64_t passes = CeilDiv(high_bit - low_bit, kDigitBits);
  const RadixCounters counters(counters_, vector_.scalar(), low_bit);
  counters.CountDigits(words_, count, passes);
  return b_.For(0, passes, 1, {words_, spare_}, [&](Value pass, ValueSpan arrays) {
    const Value from = arrays[0];
    const Value to = arrays[1];
    const auto distribute = [&] {
      counters.Distribute(from, to, count, pass);
      return Values{to, from};
    };
    const auto skip = [&] { return Values{from, to}; };
    return b_.If(counters.DigitVaries(from, count, pass), distribute, skip);
  })[0];
}

}  // namespace hilo
