#include "codegen/cpu/bf16_words.h"

#include "codegen/cpu/matmul_dot_product.h"
#include "codegen/kernel/loop_plan.h"

namespace hilo {
namespace {

constexpr Type kWord = Type::Unsigned(32);

Value Join(Value first, Value second) { return (first >> 16) | (second & 0xffff0000); }

}  // namespace

BF16Words::BF16Words(KernelBuilder& b, int64_t values)
    : words_(b.AllocateThreadScratch(2 * values + b.target().vector_bytes)),
      least_exponent_(b.AllocateThreadScratch(4)) {}

int BF16Words::lanes() const { return words_.builder().target().vector_bytes / 4; }

Value BF16Words::StoreWords(Value to, int64_t count, Value least,
                            absl::FunctionRef<Value(Value, Value)> load) const {
  KernelBuilder& b = words_.builder();
  return b.For(0, count, lanes(), {least}, [&](Value i, ValueSpan so_far) {
    const Value mask = count % lanes() ? LanesBelow(count - i, lanes()) : Value();
    const Value words = load(i, mask);
    b.Store(words, to, i, {.mask = mask});
    return Values{DotProduct::LeastMagnitudes(words, so_far[0])};
  })[0];
}

void BF16Words::JoinLines(Value from, Value lines, int64_t width) const {
  KernelBuilder& b = words_.builder();
  const Type type = kWord.WithLanes(lanes());
  const auto join_two = [&](Value line, ValueSpan least) {
    const Value first = b.Offset(from, kWord, line * width);
    const Value second = b.Offset(from, kWord, Min(line + 1, lines - 1) * width);
    const Value keeps = Select(line + 1 < lines, b.Integer(kWord, -1), 0);
    const auto load = [&](Value i, Value mask) {
      return Join(b.Load(type, first, i, {.mask = mask}),
                  b.Load(type, second, i, {.mask = mask}) & keeps);
    };
    return Values{StoreWords(b.Offset(words_, kWord, (line >> 1) * width), width, least[0], load)};
  };
  const Value least = b.For(0, lines, 2, {DotProduct::NoMagnitudes(b, lanes())}, join_two)[0];
  b.Store(DotProduct::LeastExponent(least), least_exponent_, 0);
}

void BF16Words::JoinNeighbours(Value from, int64_t count) const {
  KernelBuilder& b = words_.builder();
  const auto load = [&](Value i, Value mask) {
    const Value both = b.Load(Type::Unsigned(64).WithLanes(lanes()), from, i, {.mask = mask});
    return Join(Convert(both, kWord), Convert(both >> 32, kWord));
  };
  const Value least = StoreWords(words_, count / 2, DotProduct::NoMagnitudes(b, lanes()), load);
  b.Store(DotProduct::LeastExponent(least), least_exponent_, 0);
}

Value BF16Words::CannotUnderflowWith(const BF16Words& other) const {
  KernelBuilder& b = words_.builder();
  if (b.target().fast_math) return b.Bool(true);
  return DotProduct::CannotUnderflow(b.Load(Type::Signed(32), least_exponent_, 0),
                                     b.Load(Type::Signed(32), other.least_exponent_, 0));
}

Values MultiplyTileOfWords(KernelBuilder& b, const TileShape& tile, Value steps, Value is_safe,
                           absl::FunctionRef<Value(int, Value)> row,
                           absl::FunctionRef<Value(int, Value)> column) {
  const auto halves = [&](Value words) {
    return Reinterpret(Splat(words, tile.lanes), Type::Bfloat().WithLanes(2 * tile.lanes));
  };
  const auto take_word = [&](Value step, ValueSpan sums) {
    Values columns;
    for (int v = 0; v < tile.vectors; ++v) columns.push_back(halves(column(v, step)));
    Values next;
    for (int r = 0; r < tile.rows; ++r) {
      const Value factor = halves(row(r, step));
      for (Value vector : columns) {
        const Value sum = sums[next.size()];
        next.push_back(
            b.Intrinsic(b.target().bf16_dot_intrinsic, sum.type(), {sum, factor, vector}));
      }
    }
    return next;
  };
  const Type type = Type::Float(32);
  const auto by_words = [&] {
    return b.For(0, steps, 1, Values(tile.sums(), b.Float(type.WithLanes(tile.lanes), 0)),
                 take_word);
  };
  const auto by_halves = [&] {
    return MultiplyTile(
        b, type, tile, 0, steps * 2,
        [&](int r, Value turn) { return DotProduct::WidenHalf(row(r, turn >> 1), turn & 1); },
        [&](int v, Value turn) { return DotProduct::WidenHalf(column(v, turn >> 1), turn & 1); });
  };
  return b.If(is_safe, by_words, by_halves);
}

}  // namespace hilo
