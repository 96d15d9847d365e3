#include "codegen/cpu/key_sort.h"

#include <algorithm>
#include <bit>

#include "codegen/cpu/word_sort.h"
#include "codegen/kernel/loop_plan.h"

namespace hilo {
namespace {

constexpr Type kPosition = Type::Signed(32);
constexpr int kMostLanes = 64;

// Some bits of one key.
struct Piece {
  int key;
  int first_bit;
  int bits;
};

// The pieces that share a word, the least significant first.
struct Round {
  std::vector<Piece> pieces;
  int bits = 0;
};

std::vector<Round> PlanRounds(const std::vector<int>& key_bits, int position_bits) {
  std::vector<Round> rounds(1);
  for (int key = static_cast<int>(key_bits.size()) - 1; key >= 0; --key) {
    for (int first_bit = 0; first_bit < key_bits[key]; first_bit += 32) {
      const int bits = std::min(key_bits[key], 32);
      if (position_bits + rounds.back().bits + bits > 64) rounds.emplace_back();
      rounds.back().pieces.push_back({key, first_bit, bits});
      rounds.back().bits += bits;
    }
  }
  return rounds;
}

Type WordFor(const std::vector<Round>& rounds, int position_bits) {
  const bool fits_32_bits = rounds.size() == 1 && position_bits + rounds[0].bits <= 32;
  return Type::Unsigned(fits_32_bits ? 32 : 64);
}

int LanesFor(const KernelBuilder& b, int64_t count, Type element) {
  return static_cast<int>(std::min<int64_t>(b.target().vector_bytes * 8 / element.bits,
                                            std::bit_floor<uint64_t>(count)));
}

class KeySorter {
 public:
  KeySorter(ElementalEmitter& emitter, const LineKeys& keys, Value count, int64_t capacity)
      : emitter_(emitter),
        b_(emitter.builder()),
        keys_(keys),
        count_(count),
        position_bits_(std::bit_width<uint64_t>(capacity - 1)),
        rounds_(PlanRounds(keys.bits, position_bits_)),
        word_(WordFor(rounds_, position_bits_)),
        lanes_(LanesFor(b_, capacity, word_)),
        sorter_(b_, word_, capacity, lanes_) {}

  // If `list` starts as 0, 1, 2, ..., it is not read, and the keys are loaded in sequence.
  void Sort(Value list, bool is_sequence) {
    for (const Round& round : rounds_) {
      is_sequence ? PackSequence(round) : PackList(round, list);
      const Value sorted = sorter_.Sort(count_, position_bits_, position_bits_ + round.bits);
      Unpack(sorted, list, is_sequence);
      is_sequence = false;
    }
  }

 private:
  Value Pack(const Round& round, Index along, Value place) const {
    Value word = Convert(Convert(place, Type::Unsigned(32)), word_);
    int shift = position_bits_;
    for (const Piece& piece : round.pieces) {
      const Value key = keys_.get(piece.key, along) >> piece.first_bit;
      word = word | (Convert(Convert(key, Type::Unsigned(piece.bits)), word_) << shift);
      shift += piece.bits;
    }
    return word;
  }

  Value Places(Value first) const {
    return Convert(first, kPosition) + b_.LaneNumbers(kPosition.WithLanes(lanes_));
  }

  void PackSequence(const Round& round) const {
    EmitLaneLoop(emitter_, 0, keys_.length, keys_.length, lanes_, {},
                 [&](Index along, Value, ValueSpan) {
                   const IndexValue at = emitter_.indices().Emit(along);
                   b_.Store(Pack(round, along, Places(at.base)), sorter_.words(), at.base);
                   return Values();
                 });
  }

  // The lanes past the end of a list hold anything. Clamping them is cheaper than a mask.
  static Value Clamped(Value positions, Operand last) {
    const Type type = Type::Unsigned(32);
    const Value limit = Convert(last.As(positions), type);
    return Convert(Min(Convert(positions, type), limit), kPosition);
  }

  void PackList(const Round& round, Value list) const {
    b_.For(0, count_, lanes_, [&](Value first) {
      const Value positions = b_.Load(kPosition.WithLanes(lanes_), list, first);
      const Index along = emitter_.Bind(Clamped(positions, keys_.length - 1), keys_.length);
      b_.Store(Pack(round, along, Places(first)), sorter_.words(), first);
    });
  }

  // list[i] = list[the place that word i holds]. The new entries are first stored over the words,
  // since the list must not change while it is read.
  void Unpack(Value sorted, Value list, bool is_sequence) const {
    const Type words = word_.WithLanes(lanes_);
    const auto place_at = [&](Value first) {
      return Convert(b_.Load(words, sorted, first), kPosition) & ((1 << position_bits_) - 1);
    };
    if (is_sequence) {
      return b_.For(0, count_, lanes_, [&](Value i) { b_.Store(place_at(i), list, i); });
    }
    b_.For(0, count_, lanes_, [&](Value i) {
      const Value positions = b_.Load(kPosition, list, Clamped(place_at(i), count_ - 1));
      b_.Store(Convert(positions, word_), sorted, i);
    });
    b_.For(0, count_, lanes_,
           [&](Value i) { b_.Store(Convert(b_.Load(words, sorted, i), kPosition), list, i); });
  }

  ElementalEmitter& emitter_;
  KernelBuilder& b_;
  const LineKeys& keys_;
  Value count_;
  int position_bits_;
  std::vector<Round> rounds_;
  Type word_;
  int lanes_;
  WordSorter sorter_;
};

}  // namespace

Value AllocateList(KernelBuilder& b, int64_t capacity) {
  return b.AllocateThreadScratch((capacity + kMostLanes) * ByteWidth(kPositionType));
}

Value EmitKeySort(ElementalEmitter& emitter, const LineKeys& keys) {
  KernelBuilder& b = emitter.builder();
  const Value order = AllocateList(b, keys.length);
  KeySorter(emitter, keys, b.Index(keys.length), keys.length).Sort(order, /*is_sequence=*/true);
  return order;
}

void EmitKeySortOfList(ElementalEmitter& emitter, const LineKeys& keys, Value list, Value count,
                       int64_t capacity) {
  KeySorter(emitter, keys, count, capacity).Sort(list, /*is_sequence=*/false);
}

void ForEachInOrder(ElementalEmitter& emitter, Value order, int64_t count, int64_t length,
                    absl::FunctionRef<void(Index rank, Index along)> visit) {
  KernelBuilder& b = emitter.builder();
  // A gather that the processor lacks is one load for each lane, which only takes longer to
  // compile.
  const int lanes = b.target().has_fast_gathers ? LanesFor(b, count, kPosition) : 1;
  // The last trip goes over some entries again, and so needs no mask.
  b.For(0, count, lanes, [&](Value trip) {
    const Value first = Min(trip, count - lanes);
    visit(emitter.Bind(first, count, lanes),
          emitter.Bind(b.Load(kPosition.WithLanes(lanes), order, first), length));
  });
}

}  // namespace hilo
