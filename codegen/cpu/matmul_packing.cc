#include "codegen/cpu/matmul_packing.h"

#include <algorithm>

#include "codegen/cpu/loop_nest.h"
#include "codegen/cpu/prefetch.h"

namespace hilo {
namespace {

Type WordType(const MatmulArrays& arrays, const std::optional<DotProduct>& dot) {
  return dot ? Type::Unsigned(32) : RegisterType(arrays.sum_type());
}

// At least `words`, and an odd number of cache lines, so that consecutive runs of this length start
// in different sets of the cache.
int64_t PadToOddLines(int64_t words, Type word_type) {
  const int64_t line = kCacheLineBytes * 8 / word_type.bits;
  return (CeilDiv(words, line) | 1) * line;
}

}  // namespace

void PackElements(ElementalEmitter& emitter, const Int64s& sizes, Value packed,
                  absl::FunctionRef<PackingMove(const Indices& coordinates)> move_at,
                  absl::FunctionRef<Element(const OperandElement&)> read) {
  const auto move = [&](Index position) {
    return move_at(emitter.context().Delinearize(position, sizes));
  };
  const auto demand = [&](Index position) -> Demand {
    const auto [from, to] = move(position);
    return {{from}, {to}};
  };
  LoopNest(emitter, Product(sizes), demand).EmitAll([&](Index position) {
    const auto [from, to] = move(position);
    emitter.indices().Store(read(from), packed, to);
  });
}

PackedColumns::PackedColumns(const MatmulArrays& arrays, const MatmulBlocking& blocking,
                             const std::optional<DotProduct>& dot)
    : arrays_(arrays),
      blocking_(blocking),
      dot_(dot),
      b_(arrays.emitter().builder()),
      word_type_(WordType(arrays, dot)),
      panel_words_(blocking.slice_words() * blocking.tile.columns()) {
  const int bytes = word_type_.bits / 8;
  words_ = b_.AllocateThreadScratch(blocking.panels * panel_words_ * bytes);
  if (dot && dot->offsets_rows())
    initial_sums_ = b_.AllocateThreadScratch(blocking.strip_columns() * bytes);
}

// Leaves the elements as [panel][step][column of the panel].
void PackedColumns::Copy(const SliceOrigin& origin) const {
  IndexContext& context = arrays_.emitter().context();
  const int64_t width = blocking_.tile.columns();
  const auto move = [&](const Indices& at) -> PackingMove {
    const Index step = at[0], panel = at[1], column = at[2];
    const Index n = context.Add(origin.row_or_column, context.MultiplyAdd(panel, width, column));
    return {arrays_.Column(origin.batch, context.Add(origin.step, step), n),
            context.Linearize({panel, step, column}, {blocking_.panels, blocking_.depth, width})};
  };
  const auto read = [&](const OperandElement& element) {
    return dot_ ? dot_->ReadColumn(arrays_, element) : arrays_.Read(element, arrays_.sum_type());
  };
  PackElements(arrays_.emitter(), {blocking_.depth, blocking_.panels, width}, words_, move, read);
}

// The steps of one word take the same bytes before and after, so this works in place:
//
//   step 0   a0 b0 c0 d0        becomes      [a0 a1] [b0 b1] [c0 c1] [d0 d1]
//   step 1   a1 b1 c1 d1
Values PackedColumns::InterleaveSteps(Value steps) const {
  const TileShape& tile = blocking_.tile;
  const Type narrow = Type::Unsigned(32 / dot_->steps()).WithLanes(tile.lanes);
  Values words(tile.vectors);
  for (int v = 0; v < tile.vectors; ++v) {
    for (int step = 0; step < dot_->steps(); ++step) {
      const Value values = b_.Load(narrow, steps, step * tile.columns() + v * tile.lanes);
      const Value placed = Convert(values, word_type_) << (step * narrow.bits);
      words[v] = step == 0 ? placed : words[v] | placed;
    }
  }
  for (int v = 0; v < tile.vectors; ++v) b_.Store(words[v], steps, v * tile.lanes);
  return words;
}

// While the words are in registers, this also finds what the instruction must know of them.
void PackedColumns::GatherStepsIntoWords() {
  const TileShape& tile = blocking_.tile;
  // Interleaves a panel, and folds each of its vectors into `state`.
  const auto fold_panel = [&](Value panel, ValueSpan state,
                              absl::FunctionRef<Value(Value words, Value state)> fold) {
    const Value first = b_.Offset(words_, word_type_, panel * panel_words_);
    return b_.For(0, panel_words_, tile.columns(), state, [&](Value word, ValueSpan carried) {
      const Values words = InterleaveSteps(b_.Offset(first, word_type_, word));
      Values next(carried.begin(), carried.end());
      for (int v = 0; v < tile.vectors && !next.empty(); ++v)
        next[v % next.size()] = fold(words[v], next[v % next.size()]);
      return next;
    });
  };
  if (dot_->must_check_for_denormals()) {
    const Values least = b_.For(0, blocking_.panels, 1, {DotProduct::NoMagnitudes(b_, tile.lanes)},
                                [&](Value panel, ValueSpan so_far) {
                                  return fold_panel(panel, so_far, DotProduct::LeastMagnitudes);
                                });
    least_exponent_ = DotProduct::LeastExponent(least[0]);
    return;
  }
  const Type sum_type = RegisterType(arrays_.sum_type()).WithLanes(tile.lanes);
  const Values zeros(dot_->offsets_rows() ? tile.vectors : 0, b_.Integer(sum_type, 0));
  b_.For(0, blocking_.panels, 1, [&](Value panel) {
    const Values excess = fold_panel(
        panel, zeros, [&](Value words, Value sum) { return dot_->AccumulateExcess(words, sum); });
    for (int v = 0; v < std::ssize(excess); ++v)
      b_.Store(0 - excess[v], initial_sums_, panel * tile.columns() + v * tile.lanes);
  });
}

Value PackedColumns::Load(Value panel, Value word, int vector) const {
  const TileShape& tile = blocking_.tile;
  const Value first = b_.Offset(words_, word_type_, panel * panel_words_);
  return b_.Load(word_type_.WithLanes(tile.lanes),
                 b_.Offset(first, word_type_, word * tile.columns()), vector * tile.lanes);
}

Value PackedColumns::InitialSums(Value panel, int vector) const {
  const TileShape& tile = blocking_.tile;
  const Type type = RegisterType(arrays_.sum_type()).WithLanes(tile.lanes);
  if (!initial_sums_) return b_.Integer(type, 0);
  return b_.Load(type, initial_sums_, panel * tile.columns() + vector * tile.lanes);
}

PackedRows::PackedRows(const MatmulArrays& arrays, const MatmulBlocking& blocking,
                       const std::optional<DotProduct>& dot)
    : arrays_(arrays),
      blocking_(blocking),
      dot_(dot),
      b_(arrays.emitter().builder()),
      word_type_(WordType(arrays, dot)) {
  const int64_t rows = RoundUp(blocking.block_rows, blocking.tile.rows);
  const int64_t words = blocking.slice_words();
  if (blocking.row_packing == RowPacking::kAlongK) {
    row_stride_ = PadToOddLines(words, word_type_);
  } else {
    word_stride_ = PadToOddLines(rows, word_type_);
  }
  const int64_t size = std::max(rows * row_stride_, words * word_stride_);
  words_ = b_.AllocateThreadScratch(size * word_type_.bits / 8);
}

void PackedRows::Pack(const SliceOrigin& origin) {
  IndexContext& context = arrays_.emitter().context();
  const bool rows_lead = blocking_.row_packing == RowPacking::kAlongK;
  const auto move = [&](const Indices& at) -> PackingMove {
    const Index row = at[rows_lead ? 0 : 1], step = at[rows_lead ? 1 : 0];
    return {arrays_.Row(origin.batch, context.Add(origin.row_or_column, row),
                        context.Add(origin.step, step)),
            context.MultiplyAdd(row, row_stride_ * blocking_.steps_in_word,
                                context.Multiply(step, word_stride_))};
  };
  const auto read = [&](const OperandElement& element) {
    return dot_ ? dot_->ReadRow(arrays_, element) : arrays_.Read(element, arrays_.sum_type());
  };
  const Int64s sizes = rows_lead ? Int64s{blocking_.block_rows, blocking_.depth}
                                 : Int64s{blocking_.depth, blocking_.block_rows};
  PackElements(arrays_.emitter(), sizes, words_, move, read);
  if (dot_ && dot_->must_check_for_denormals()) least_exponent_ = FindLeastExponent();
}

Value PackedRows::FindLeastExponent() const {
  const int lanes = blocking_.tile.lanes;
  const int64_t words = blocking_.slice_words();
  const auto scan_row = [&](Value row, ValueSpan so_far) {
    return b_.For(0, words, lanes, so_far, [&](Value word, ValueSpan least) -> Values {
      const Value mask = words % lanes == 0 ? Value() : LanesBelow(words - word, lanes);
      const Value vector =
          b_.Load(word_type_.WithLanes(lanes), words_, row * row_stride_ + word, {.mask = mask});
      return {DotProduct::LeastMagnitudes(vector, least[0])};
    });
  };
  return DotProduct::LeastExponent(
      b_.For(0, blocking_.block_rows, 1, {DotProduct::NoMagnitudes(b_, lanes)}, scan_row)[0]);
}

Value PackedRows::Load(Value first_row, int row, Value word) const {
  const Value first = b_.Offset(words_, word_type_, first_row * row_stride_);
  return b_.Load(word_type_, b_.Offset(first, word_type_, word * word_stride_), row * row_stride_);
}

}  // namespace hilo
