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
constexpr int64_t kLongestNetwork = 4096;

constexpr int kDigitBits = 8;
constexpr int kDigits = 1 << kDigitBits;
constexpr Type kCounter = Type::Unsigned(32);

// The words of two vectors, on their way through the network. Each stage shuffles the partners to
// face each other, and they stay where that leaves them: a stage is two shuffles, a minimum and a
// maximum.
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
  const Type word = vector_.scalar();
  const int64_t passes = CeilDiv(high_bit - low_bit, kDigitBits);
  const auto counter_of = [&](Value x, Value pass) {
    const Value digit = (x >> Convert(pass * kDigitBits + low_bit, word)) & (kDigits - 1);
    return Convert(digit, b_.index_type()) + pass * kDigits;
  };
  const auto add_to_counter = [&](Value counter) {
    const Value before = b_.Load(kCounter, counters_, counter);
    b_.Store(before + 1, counters_, counter);
    return before;
  };
  const Value zeros = b_.Integer(kCounter.WithLanes(16), 0);
  b_.For(0, passes * kDigits, zeros.lanes(), [&](Value i) { b_.Store(zeros, counters_, i); });
  b_.For(0, count, 1, [&](Value i) {
    const Value x = b_.Load(word, words_, i);
    for (int pass = 0; pass < passes; ++pass) add_to_counter(counter_of(x, b_.Index(pass)));
  });

  return b_.For(0, passes, 1, {words_, spare_}, [&](Value pass, ValueSpan arrays) {
    const Value from = arrays[0];
    const Value to = arrays[1];
    const Value like_first = b_.Load(kCounter, counters_, counter_of(b_.Load(word, from, 0), pass));
    const auto distribute = [&] {
      b_.For(0, kDigits, 1, {b_.Integer(kCounter, 0)}, [&](Value digit, ValueSpan start) {
        const Value size = b_.Load(kCounter, counters_, pass * kDigits + digit);
        b_.Store(start[0], counters_, pass * kDigits + digit);
        return Values{start[0] + size};
      });
      b_.For(0, count, 1, [&](Value i) {
        const Value x = b_.Load(word, from, i);
        b_.Store(x, to, add_to_counter(counter_of(x, pass)));
      });
      return Values{to, from};
    };
    return b_.If(Convert(like_first, count.type()) < count, distribute,
                 [&] { return Values{from, to}; });
  })[0];
}

}  // namespace hilo
