#include "codegen/cpu/staged_matmuls.h"

#include <algorithm>
#include <bit>

#include "codegen/cpu/loop_nest.h"
#include "codegen/kernel/elementwise.h"
#include "ir/contraction.h"

namespace hilo {
namespace {

using StageKind = KernelStage::Kind;

constexpr int kVectorsInTile = 2;

// Whether two arrays of one shape are the same elements of one array.
bool AreSameView(IndexContext& context, const Instruction& a, const Instruction& b) {
  if (a.shape() != b.shape()) return false;
  const Index at = context.Variable(a.shape().element_count());
  return BehindMoves(context, {&a, at}) == BehindMoves(context, {&b, at});
}

bool TakesWords(const Instruction& dot, StageKind kind, const RowBlock& block) {
  constexpr int64_t kLeastFeatures = 16;  // Fewer do not repay making the words. Not measured.
  const int64_t features = dot.operand(1)->shape().dimension(2);
  const Target& target = block.b.target();
  if (target.bf16_dot_intrinsic.empty() || dot.operand(0)->shape().type() != ElementType::kBF16 ||
      block.lanes != target.vector_bytes / 4 || features < kLeastFeatures) {
    return false;
  }
  return kind == StageKind::kRowMatmul || (kind == StageKind::kOuterMatmul && features % 2 == 0);
}

}  // namespace

StagedMatmul::StagedMatmul(const RowBlock& block, const KernelStage& stage, bool measures,
                           const std::vector<StagedMatmul>& earlier)
    : block_(block),
      b_(block.b),
      dot_(*stage.instructions[0]),
      kind_(stage.kind),
      type_(AccumulatorType(dot_)),
      features_(dot_.operand(1)->shape().dimension(2)),
      measures_(measures),
      pairs_(block.AllocateTile(block.chunk, type_)) {
  if (kind_ != StageKind::kColumnMatmul) by_column_ = AllocateColumns(earlier);
  by_row_ = {.array = block.AllocateRows(features_, type_),
             .largest = b_.AllocateThreadScratch(ByteWidth(type_))};
  if (kind_ == StageKind::kColumnMatmul) by_row_.operand = dot_.operand(1);
  if (kind_ == StageKind::kOuterMatmul) {
    by_row_.operand = dot_.operand(0);
    row_tile_ = block.AllocateTile(block.RowStride(features_), type_);
  }
  if (TakesWords(dot_, kind_, block)) {
    factor_words_.emplace(b_, (block.plan.row_length + block.tile_lines) * features_);
    line_words_.emplace(b_, std::max(features_, block.chunk) * block.height);
  }
}

StagedMatmul::Packed StagedMatmul::AllocateColumns(const std::vector<StagedMatmul>& earlier) const {
  const Instruction* operand = dot_.operand(1);
  for (const StagedMatmul& other : earlier) {
    const Packed& packed = other.by_column_;
    if (packed.operand && other.type_ == type_ &&
        AreSameView(block_.emitter.context(), *packed.operand, *operand)) {
      return {operand, packed.array, packed.largest, /*is_shared=*/true};
    }
  }
  // The last tiles read past the last column and feature, into sums that nothing uses.
  const int64_t count = (block_.plan.row_length + block_.tile_lines) * features_ + block_.lanes;
  return {operand, b_.AllocateThreadScratch(count * ByteWidth(type_)),
          b_.AllocateThreadScratch(ByteWidth(type_))};
}

// The bits of a magnitude order as it does, and those of a NaN come above infinity.
void StagedMatmul::Measure(const Packed& packed, int64_t count) const {
  if (!measures_) return;
  const Type bits = Type::Signed(BitWidth(type_)).WithLanes(block_.lanes);
  Value largest =
      b_.For(0, count, block_.lanes, {b_.Integer(bits, 0)}, [&](Value i, ValueSpan most) {
        const Value mask = count % block_.lanes ? LanesBelow(count - i, block_.lanes) : Value();
        const Value x = b_.Load(VectorType(), packed.array, i, {.mask = mask});
        return Values{Max(most[0], Bitcast(Abs(x), bits))};
      })[0];
  for (int half = block_.lanes / 2; half > 0; half /= 2)
    largest = Max(ExtractLanes(largest, 0, half), ExtractLanes(largest, half, half));
  b_.Store(largest, packed.largest, 0);
}

Value StagedMatmul::LargestMagnitude(int64_t operand) const {
  const bool is_by_row = operand == 0 || kind_ == StageKind::kColumnMatmul;
  return b_.Load(RegisterType(type_), (is_by_row ? by_row_ : by_column_).largest, 0);
}

void StagedMatmul::PackForBatch() const {
  if (by_column_.operand && !by_column_.is_shared) PackColumns();
  if (!factor_words_) return;
  if (kind_ == StageKind::kOuterMatmul) {
    factor_words_->JoinNeighbours(by_column_.array, block_.plan.row_length * features_);
  } else {
    factor_words_->JoinLines(by_column_.array, b_.Index(block_.plan.row_length), features_);
  }
}

void StagedMatmul::PackColumns() const {
  ElementalEmitter& emitter = block_.emitter;
  const int64_t count = block_.plan.row_length * features_;
  const auto source = [&](Index i) {
    return emitter.context().MultiplyAdd(block_.batch, count, i);
  };
  const auto demand = [&](Index i) { return Demand{{{by_column_.operand, source(i)}}, {i}}; };
  LoopNest(emitter, count, demand).EmitAll([&](Index i) {
    const Element element = EmitConvert(emitter.Get(by_column_.operand, source(i)), type_);
    emitter.indices().Store(element, by_column_.array, i);
  });
  Measure(by_column_, count);
}

void StagedMatmul::PackForBlock() const {
  if (!by_row_.operand) return;
  ElementalEmitter& emitter = block_.emitter;
  const int64_t stride = block_.RowStride(features_);
  b_.For(0, block_.rows_in_use, 1, [&](Value offset) {
    const Index row = block_.OneRow(offset);
    const Value line = b_.Offset(by_row_.array, RegisterType(type_), offset * stride);
    const auto source = [&](Index i) {
      return emitter.context().Linearize({block_.batch, row, i},
                                         by_row_.operand->shape().dimensions());
    };
    const auto demand = [&](Index i) { return Demand{{{by_row_.operand, source(i)}}, {i}}; };
    LoopNest(emitter, features_, demand).EmitAll([&](Index i) {
      emitter.indices().Store(EmitConvert(emitter.Get(by_row_.operand, source(i)), type_), line, i);
    });
  });
  Measure(by_row_, block_.height * stride);
  if (!row_tile_) return;
  block_.RowsToTile(type_, features_, by_row_.array, row_tile_);
  if (line_words_) line_words_->JoinLines(row_tile_, b_.Index(features_), block_.height);
}

// Few features take a part of a register, so that the sums stay about as small as the result.
int64_t StagedMatmul::ColumnStride() const {
  return std::min(static_cast<int64_t>(std::bit_ceil<uint64_t>(features_)),
                  block_.RowStride(features_));
}

int64_t StagedMatmul::SumsSize() const {
  if (kind_ == StageKind::kRowMatmul)
    return (block_.RowStride(features_) + block_.tile_lines) * block_.height;
  return RoundUp(RoundUp(block_.plan.row_length, block_.tile_lines) * ColumnStride(), block_.lanes);
}

void StagedMatmul::Clear(Value sums) const {
  b_.For(0, SumsSize(), block_.lanes,
         [&](Value i) { b_.Store(b_.Integer(VectorType(), 0), sums, i); });
}

void StagedMatmul::Add(Value sums, Value more) const {
  b_.For(0, SumsSize(), block_.lanes, [&](Value i) {
    b_.Store(b_.Load(VectorType(), sums, i) + b_.Load(VectorType(), more, i), sums, i);
  });
}

void StagedMatmul::MultiplyChunk(Value first_column, Value sums) const {
  const Value columns = block_.ChunkEnd(first_column) - first_column;
  if (kind_ == StageKind::kOuterMatmul) return MultiplyOuter(first_column, columns);
  if (kind_ == StageKind::kRowMatmul) return MultiplyRows(first_column, columns, sums);
  MultiplyColumns(first_column, columns, sums);
}

Values StagedMatmul::MultiplyLines(const TileShape& tile, Value factors, int64_t line_stride,
                                   int64_t step_stride, Value lines, Value steps) const {
  const Type type = factor_words_ ? Type::Unsigned(32) : RegisterType(type_);
  const auto factor = [&](int i, Value step) {
    return b_.Load(type, b_.Offset(factors, type, step * step_stride), i * line_stride);
  };
  const auto vector = [&](int v, Value step) {
    return b_.Load(type.WithLanes(tile.lanes), b_.Offset(lines, type, step * block_.height),
                   v * tile.lanes);
  };
  if (!factor_words_) return MultiplyTile(b_, type, tile, 0, steps, factor, vector);
  return MultiplyTileOfWords(b_, tile, steps, factor_words_->CannotUnderflowWith(*line_words_),
                             factor, vector);
}

// It saved up to a tenth of a gradient with heads of 128 on a busy Zen 5, and nothing of a forward
// pass with heads of 64.
void StagedMatmul::Prefetch(Value first, int64_t count) const {
  constexpr int64_t kLeastFeatures = 64;
  constexpr int64_t kBytesInCacheLine = 64;
  if (features_ < kLeastFeatures) return;
  b_.For(0, count * ByteWidth(type_), kBytesInCacheLine, [&](Value byte) {
    b_.Prefetch(b_.Offset(first, Type::Unsigned(8), byte), CacheLevel::kL2);
  });
}

void StagedMatmul::StoreTile(const TileShape& tile, const Values& sums, Value target,
                             int64_t stride, bool adds) const {
  for (int i = 0; i < tile.sums(); ++i) {
    const int64_t place = i / tile.vectors * stride + i % tile.vectors * tile.lanes;
    b_.Store(adds ? b_.Load(sums[i].type(), target, place) + sums[i] : sums[i], target, place);
  }
}

// pairs[c][rows] = sum over k of by_column[c][k] * row_tile[k][rows]
void StagedMatmul::MultiplyOuter(Value first_column, Value columns) const {
  const Type type = RegisterType(type_);
  const TileShape tile = {block_.tile_lines, kVectorsInTile, block_.lanes};
  const int64_t steps = factor_words_ ? features_ / 2 : features_;
  const Value all_factors = factor_words_ ? factor_words_->words() : by_column_.array;
  const Value lines = line_words_ ? line_words_->words() : row_tile_;
  b_.For(0, columns, tile.rows, [&](Value column) {
    const Value factors = b_.Offset(all_factors, type, (first_column + column) * steps);
    b_.For(0, block_.height, tile.columns(), [&](Value row) {
      const Values sums = MultiplyLines(tile, factors, /*line_stride=*/steps, /*step_stride=*/1,
                                        b_.Offset(lines, type, row), b_.Index(steps));
      StoreTile(tile, sums, b_.Offset(pairs_, type, column * block_.height + row), block_.height,
                /*adds=*/false);
    });
  });
}

// sums[n][rows] += sum over c of by_column[c][n] * pairs[c][rows]
void StagedMatmul::MultiplyRows(Value first_column, Value columns, Value sums) const {
  const Type type = RegisterType(type_);
  const int64_t tiles = CeilDiv(features_, block_.tile_lines);
  const TileShape tile = {static_cast<int>(CeilDiv(features_, tiles)), kVectorsInTile,
                          block_.lanes};
  Value steps = columns;
  Value lines = pairs_;
  Value first_factors = b_.Offset(by_column_.array, type, first_column * features_);
  if (factor_words_) {
    line_words_->JoinLines(pairs_, columns, block_.height);
    steps = (columns + 1) >> 1;
    lines = line_words_->words();
    first_factors = b_.Offset(factor_words_->words(), type, (first_column >> 1) * features_);
  }
  b_.For(0, features_, tile.rows, [&](Value feature) {
    const Value factors = b_.Offset(first_factors, type, feature);
    // The tiles cross the rows of the factors, so each fetches a share of the next chunk's.
    const int64_t chunk_lines = factor_words_ ? block_.chunk / 2 : block_.chunk;
    Prefetch(b_.Offset(first_factors, type, (feature + features_) * chunk_lines),
             tile.rows * chunk_lines);
    b_.For(0, block_.height, tile.columns(), [&](Value row) {
      const Values own = MultiplyLines(tile, factors, /*line_stride=*/1, /*step_stride=*/features_,
                                       b_.Offset(lines, type, row), steps);
      StoreTile(tile, own, b_.Offset(sums, type, feature * block_.height + row), block_.height,
                /*adds=*/true);
    });
  });
}

// sums[c][features] += sum over r of pairs[c][r] * by_row[r][features]
void StagedMatmul::MultiplyColumns(Value first_column, Value columns, Value sums) const {
  const Type type = RegisterType(type_);
  const int64_t stride = ColumnStride();
  const TileShape tile = {block_.tile_lines,
                          stride % (kVectorsInTile * block_.lanes) == 0 ? kVectorsInTile : 1,
                          static_cast<int>(std::min<int64_t>(block_.lanes, stride))};
  b_.For(0, columns, tile.rows, [&](Value column) {
    const Value factors = b_.Offset(pairs_, type, column * block_.height);
    b_.For(0, stride, tile.columns(), [&](Value feature) {
      const Value vectors = b_.Offset(by_row_.array, type, feature);
      const Value next_tiles = b_.Offset(sums, type, (first_column + column + tile.rows) * stride);
      Prefetch(b_.Offset(next_tiles, type, feature * tile.rows), tile.columns() * tile.rows);
      const Values own = MultiplyTile(
          b_, type, tile, 0, block_.rows_in_use,
          [&](int i, Value r) {
            return b_.Load(type, b_.Offset(factors, type, r), i * block_.height);
          },
          [&](int v, Value r) {
            const Value row = b_.Offset(vectors, type, r * block_.RowStride(features_));
            return b_.Load(type.WithLanes(tile.lanes), row, v * tile.lanes);
          });
      const Value target = b_.Offset(sums, type, (first_column + column) * stride + feature);
      StoreTile(tile, own, target, stride, /*adds=*/true);
    });
  });
}

void StagedMatmul::StoreRows(Value sums, int64_t result) const {
  ElementalEmitter& emitter = block_.emitter;
  block_.TileToRows(type_, features_, sums, by_row_.array);
  const int lanes = static_cast<int>(std::min<int64_t>(block_.lanes, features_));
  b_.For(0, block_.rows_in_use, 1, [&](Value offset) {
    const Index row = block_.OneRow(offset);
    const Value line =
        b_.Offset(by_row_.array, RegisterType(type_), offset * block_.RowStride(features_));
    EmitLaneLoop(emitter, 0, features_, features_, lanes, {}, [&](Index i, Value, ValueSpan) {
      const Element sum = emitter.indices().Load(type_, line, i, /*invariant=*/false);
      const Index at =
          emitter.context().Linearize({block_.batch, row, i}, dot_.shape().dimensions());
      emitter.StoreResult(result, at, EmitConvert(sum, dot_.shape().type()));
      return Values();
    });
  });
}

}  // namespace hilo
