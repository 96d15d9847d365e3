#include "passes/expand/random_numbers.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <utility>

#include "ir/rng_state.h"
#include "ir/status.h"
#include "passes/expand/expander.h"
#include "passes/expand/hidden_state.h"
#include "passes/expand/scalar_computations.h"

namespace hilo {
namespace {

using enum Opcode;
constexpr ElementType kU32 = ElementType::kU32;
constexpr ElementType kU64 = ElementType::kU64;
using Pair = std::array<Instruction*, 2>;  // Low half first.

Instruction* Shifted(Builder& b, Opcode shift, Instruction* x, int64_t bits) {
  return b.Binary(shift, x, b.Integer(x->shape().type(), bits));
}

Pair Split(Builder& b, Instruction* x) {
  return {b.Convert(x, kU32), b.Convert(Shifted(b, kShiftRightLogical, x, 32), kU32)};
}

Instruction* Join(Builder& b, Instruction* low, Instruction* high) {
  return b.Or(b.Convert(low, kU64), Shifted(b, kShiftLeft, b.Convert(high, kU64), 32));
}

// Adds a 64-bit step to a 128-bit counter.
Pair AddToCounter(Builder& b, Pair counter, Instruction* step) {
  Instruction* low = b.Add(counter[0], step);
  return {low, b.Add(counter[1], b.Convert(b.Compare(Direction::kLt, low, step), kU64))};
}

// Threefry-2x32 with 20 rounds: five groups of four, with the key added between groups.
Pair Threefry(Builder& b, Instruction* key, Instruction* counters) {
  constexpr int kRotations[2][4] = {{13, 15, 26, 6}, {17, 29, 16, 24}};
  const auto [k0, k1] = Split(b, key);
  Instruction* schedule[] = {k0, k1,
                             b.Binary(kXor, b.Binary(kXor, k0, k1), b.Integer(kU32, 0x1bd11bda))};
  auto [x, y] = Split(b, counters);
  for (int group = 0;; ++group) {
    x = b.Add(x, schedule[group % 3]);
    y = b.Add(y, b.Add(schedule[(group + 1) % 3], b.Integer(kU32, group)));
    if (group == 5) return {x, y};
    for (int bits : kRotations[group % 2]) {
      x = b.Add(x, y);
      y = b.Binary(
          kXor, x,
          b.Or(Shifted(b, kShiftLeft, y, bits), Shifted(b, kShiftRightLogical, y, 32 - bits)));
    }
  }
}

// Philox-4x32 with 10 rounds. Gives the four words of each of `count` blocks.
Instructions Philox(Builder& b, Instruction* key, Pair counter, int64_t count) {
  counter = AddToCounter(b, counter, b.Iota(Shape(kU64, {count}), 0));
  auto [k0, k1] = Split(b, key);
  auto [x0, x1] = Split(b, counter[0]);
  auto [x2, x3] = Split(b, counter[1]);
  for (int round = 0; round < 10; ++round) {
    if (round > 0) k0 = b.Add(k0, b.Integer(kU32, 0x9e3779b9));
    if (round > 0) k1 = b.Add(k1, b.Integer(kU32, 0xbb67ae85));
    const Pair p = Split(b, b.Multiply(b.Convert(x0, kU64), b.Integer(kU64, 0xd2511f53)));
    const Pair q = Split(b, b.Multiply(b.Convert(x2, kU64), b.Integer(kU64, 0xcd9e8d57)));
    x0 = b.Binary(kXor, b.Binary(kXor, q[1], x1), k0);
    x2 = b.Binary(kXor, b.Binary(kXor, p[1], x3), k1);
    x1 = q[0];
    x3 = p[0];
  }
  return {x0, x1, x2, x3};
}

// Takes runs of `inner` elements from each vector in turn, and cuts each of the `outer` rows to
// `length` runs. With runs of 1 and a length of 3, {a, b} and {x, y} give {a, x, b}.
Instruction* Interleave(Builder& b, Instructions lanes, int64_t outer, int64_t length,
                        int64_t inner) {
  const int64_t groups = CeilDiv(length, std::ssize(lanes));
  for (Instruction*& lane : lanes) lane = b.Reshape(lane, {outer, groups, 1, inner});
  Instruction* all = b.Reshape(b.Concatenate(lanes, 2), {outer, groups * std::ssize(lanes), inner});
  return b.SliceInDimension(all, 1, {0, length});
}

struct Bits {
  Instruction* words;
  int64_t blocks;
};

Bits ThreefryBits(Builder& b, Instruction* key, Instruction* counter, const Shape& shape) {
  const auto blocks = [&](int64_t count) {
    return Threefry(b, key, b.Add(b.Iota(Shape(kU64, {count}), 0), counter));
  };
  if (BitWidth(shape.type()) == 64) {
    const auto [low, high] = blocks(shape.element_count());
    return {Join(b, low, high), shape.element_count()};
  }
  // The two words go side by side along the first even dimension, or else the longest.
  const Int64s sizes = shape.rank() == 0 ? Int64s{1} : shape.dimensions();
  const auto paired = std::ranges::max_element(
      sizes, {}, [&](int64_t size) { return size % 2 == 0 ? shape.element_count() + 1 : size; });
  const int64_t outer = Product(Int64Span(sizes).first(paired - sizes.begin()));
  const int64_t inner = shape.element_count() / outer / *paired;
  const int64_t count = outer * CeilDiv(*paired, 2) * inner;
  const auto [first, second] = blocks(count);
  return {Interleave(b, {first, second}, outer, *paired, inner), count};
}

Bits PhiloxBits(Builder& b, Instruction* key, Pair counter, const Shape& shape) {
  const bool is_wide = BitWidth(shape.type()) == 64;
  const int64_t count = CeilDiv(shape.element_count(), is_wide ? 2 : 4);
  Instructions words = Philox(b, key, counter, count);
  if (is_wide) words = {Join(b, words[0], words[1]), Join(b, words[2], words[3])};
  return {Interleave(b, words, 1, shape.element_count(), 1), count};
}

Instruction* ElementAt(Builder& b, Instruction* vector, int64_t i) {
  return b.Reshape(b.Slice(vector, {{i, i + 1}}), {});
}

Instruction* Stack(Builder& b, Instructions words) {
  for (Instruction*& word : words) word = b.Reshape(word, {1});
  return b.Concatenate(words, 0);
}

Instruction* ExpandBitGenerator(Builder& b, const Instruction& generator) {
  const Shape& state = generator.operand(0)->shape();
  const bool gives_state = generator.shape().is_tuple();
  const Shape& shape = gives_state ? generator.shape().element(1) : generator.shape();
  if (BitWidth(state.type()) != 64 || state.rank() != 1 || state.dimension(0) < 2 ||
      IsComplex(shape.type())) {
    return nullptr;  // CheckPrimitives names it.
  }
  if (shape.element_count() == 0)
    return gives_state ? b.Tuple({generator.operand(0), b.Zeros(shape)}) : b.Zeros(shape);
  Instructions words;
  Instruction* vector = b.BitcastConvert(generator.operand(0), kU64);
  for (int64_t i = 0; i < state.dimension(0); ++i) words.push_back(ElementAt(b, vector, i));
  const bool is_threefry = generator.Get(attr::kRngAlgorithm) == RngAlgorithm::kThreeFry;
  const Pair counter = {words[1], words[words.size() > 2 ? 2 : 0]};
  const Bits bits = is_threefry ? ThreefryBits(b, words[0], words[1], shape)
                                : PhiloxBits(b, words[0], counter, shape);
  Instruction* value =
      b.Convert(b.Reshape(bits.words, shape.dimensions()), UnsignedType(BitWidth(shape.type())));
  value = IsFloat(shape.type()) ? b.BitcastConvert(value, shape.type())
                                : b.Convert(value, shape.type());
  if (!gives_state) return value;
  const Pair next = AddToCounter(b, counter, b.Integer(kU64, bits.blocks));
  words[1] = next[0];
  if (!is_threefry && words.size() > 2) words[2] = next[1];
  return b.Tuple({b.BitcastConvert(Stack(b, words), state.type()), value});
}

// The top bits of each word as a float in [0, 1).
Instruction* Fraction(Builder& b, Instruction* words, ElementType type) {
  const int digits = FormatOf(type).mantissa_bits + 1;
  return b.Multiply(b.Convert(Shifted(b, kShiftRightLogical, words, 64 - digits), type),
                    b.Scalar(type, std::ldexp(1.0, -digits)));
}

Instruction* Draw(Builder& b, const Instruction& rng, Pair counter) {
  const ElementType type = rng.shape().type();
  const Instructions block =
      Philox(b, b.Integer(kU64, kRngKey), counter, rng.shape().element_count());
  Instruction* first = Join(b, block[0], block[1]);
  const ElementType wide = IsFloat(type) ? ComputeType(type) : kU64;
  Instruction* p = b.Convert(rng.operand(0), wide);
  Instruction* q = b.Convert(rng.operand(1), wide);
  if (!IsFloat(type)) {
    Instruction* range = b.Add(b.Subtract(q, p), b.Integer(kU64, type == ElementType::kPred));
    return b.Add(p, b.Binary(kRemainder, first, b.Binary(kMaximum, range, b.Integer(kU64, 1))));
  }
  Instruction* u = Fraction(b, first, wide);
  if (rng.Get(attr::kDistribution) == "rng_uniform") {
    Instruction* value = b.Convert(b.Add(p, b.Multiply(u, b.Subtract(q, p))), type);
    return b.Select(b.Compare(Direction::kGe, value, rng.operand(1)), rng.operand(0), value);
  }
  Instruction* logarithm = b.Unary(kLog, b.Subtract(b.Scalar(wide, 1), u));  // Box and Muller.
  Instruction* radius = b.Unary(kSqrt, b.Multiply(b.Scalar(wide, -2), logarithm));
  Instruction* angle = b.Multiply(b.Scalar(wide, 2 * std::numbers::pi),
                                  Fraction(b, Join(b, block[2], block[3]), wide));
  return b.Add(p, b.Multiply(q, b.Multiply(radius, b.Unary(kCos, angle))));
}

bool UsesCounter(const Instruction& instruction) {
  return instruction.is(kRng) ||
         (instruction.is(kRngGetAndUpdateState) && instruction.shape() == Shape(kU64, {2}));
}

Instruction* ReadInitialCounter(Builder& b) {
  return b.Make(kRngGetAndUpdateState, {}, {{attr::kDelta, int64_t{0}}});
}

// Whether all uses of the counter are those that ReadInitialCounter makes.
bool IsExpanded(const Module& module) {
  for (const Computation* computation : module.PostOrder()) {
    for (const Instruction* instruction : computation->PostOrder()) {
      if (!UsesCounter(*instruction)) continue;
      const bool only_reads = !instruction->is(kRng) && instruction->Get(attr::kDelta) == 0;
      if (!only_reads || computation != module.entry()) return false;
    }
  }
  return true;
}

Instruction* ExpandCounterUse(Builder& b, const Instruction& instruction, Instruction*& state) {
  Instruction* before = state;
  const Pair counter = {ElementAt(b, state, 0), ElementAt(b, state, 1)};
  const bool draws = instruction.is(kRng);
  const Pair next = AddToCounter(
      b, counter,
      b.Integer(kU64, draws ? instruction.shape().element_count() : instruction.Get(attr::kDelta)));
  state = Stack(b, {next[0], next[1]});
  return draws ? Pack(b, instruction.shape(), {Draw(b, instruction, counter)}) : before;
}

}  // namespace

absl::StatusOr<bool> ExpandRngBitGenerators(Module& module) {
  return ExpandEach(module, kRngBitGenerator, ExpandBitGenerator);
}

absl::StatusOr<bool> ExpandRng(Module& module) {
  if (IsExpanded(module)) return false;
  HILO_RETURN_IF_ERROR(ExpandScans(module).status());  // Loops can carry the counter.
  HILO_RETURN_IF_ERROR(FlattenScalarComputations(module).status());
  HILO_RETURN_IF_ERROR(ExposeHiddenState(module, Shape(kU64, {2}), ReadInitialCounter, UsesCounter,
                                         ExpandCounterUse));
  return true;
}

}  // namespace hilo
