#include "codegen/cpu/row_block.h"

#include <algorithm>
#include <utility>

#include "codegen/kernel/loop_plan.h"
#include "codegen/kernel/transpose_square.h"
#include "ir/computation.h"

namespace hilo {
namespace {

// On a Zen 5, 4 and 8 were level.
constexpr int kTilesInChunk = 8;

int RegisterLanes(const Instruction& fusion, const Target& target) {
  const auto is_double = [](const Instruction* x) {
    return x->shape().type() == ElementType::kF64;
  };
  const bool has_doubles = std::ranges::any_of(fusion.called_computation()->PostOrder(), is_double);
  return target.vector_bytes / (has_doubles ? 8 : 4);
}

// A block is two registers high, or four. An exponential is a long chain, and four of them side by
// side took 40% of the time of two and two on a Zen 5. That was a tenth of an attention's gradient
// with heads of 32, and nothing with heads of 64 or with 16 registers.
int ChooseHeight(const KernelPlan& plan, int lanes, const Target& target) {
  constexpr int64_t kDeepestMatmul = 48;
  constexpr int64_t kWideSums = 128;
  constexpr int64_t kEnoughBlocks = 32;
  const int low = 2 * lanes;
  const int high = 4 * lanes;
  const KernelStage& first = plan.stages[0];
  const bool is_shallow = first.kind == KernelStage::Kind::kOuterMatmul &&
                          StepCount(*first.instructions[0]) <= kDeepestMatmul;
  const bool fits_cache = plan.row_length * 4 * target.vector_bytes <= target.l2_bytes / 2;
  const bool has_rows = RoundUp(plan.rows, high) == RoundUp(plan.rows, low) &&
                        plan.batch * plan.rows >= kEnoughBlocks * high;
  // Each block reads and writes all sums of a column matmul, so wide ones want fewer blocks.
  const KernelStage& last = plan.stages.back();
  const bool has_wide_sums = last.kind == KernelStage::Kind::kColumnMatmul &&
                             last.instructions[0]->shape().dimension(2) >= kWideSums;
  const bool gains = (is_shallow && fits_cache) || has_wide_sums;
  return target.vector_registers > 16 && gains && has_rows ? high : low;
}

// `to` becomes the transpose of `from`, whose extents are multiples of the lanes of `type`.
void TransposeArray(Type type, Value from, int64_t rows, int64_t columns, Value to) {
  KernelBuilder& b = from.builder();
  b.For(0, rows, type.lanes, [&](Value row) {
    b.For(0, columns, type.lanes, [&](Value column) {
      const Value source = b.Offset(from, type, row * columns + column);
      const Value target = b.Offset(to, type, column * rows + row);
      Values square;
      for (int i = 0; i < type.lanes; ++i) square.push_back(b.Load(type, source, i * columns));
      square = TransposeSquare(std::move(square));
      for (int i = 0; i < type.lanes; ++i) b.Store(square[i], target, i * rows);
    });
  });
}

}  // namespace

RowBlock::RowBlock(ElementalEmitter& emitter, const Instruction& fusion)
    : emitter(emitter),
      b(emitter.builder()),
      plan(PlanOf(fusion)),
      lanes(RegisterLanes(fusion, b.target())),
      height(ChooseHeight(plan, lanes, b.target())),
      tile_lines(b.target().vector_registers > 16 ? 8 : 6),
      chunk(kTilesInChunk * tile_lines) {}

Value RowBlock::ChunkEnd(Value first_column) const {
  const Value end = first_column + chunk;
  return plan.row_length % chunk == 0 ? end : Min(end, plan.row_length);
}

void RowBlock::Enter(Value block) {
  const bool is_full = plan.rows % height == 0;
  first_row = block * height;
  rows_in_use = is_full ? b.Index(height) : Min(plan.rows - first_row, height);
  row_mask = is_full ? Value() : LanesBelow(rows_in_use, height);
  row = emitter.Bind(first_row, plan.rows, height, row_mask);
}

Value RowBlock::AllocateTile(int64_t lines, ElementType type) const {
  return b.AllocateThreadScratch(lines * height * ByteWidth(type));
}

Element RowBlock::LoadLine(ElementType type, Value tile, Value line) const {
  return LoadElement(type, height, tile, line * height);
}

void RowBlock::StoreLine(const Element& element, Value tile, Value line) const {
  StoreElement(SplatElement(element, height), tile, line * height);
}

Value RowBlock::AllocateRows(int64_t width, ElementType type) const {
  const Value rows = AllocateTile(RowStride(width), type);
  const Value zero = b.Integer(MemoryType(type).WithLanes(lanes), 0);
  b.For(0, RowStride(width) * height, lanes, [&](Value i) { b.Store(zero, rows, i); });
  return rows;
}

void RowBlock::RowsToTile(ElementType type, int64_t width, Value rows, Value tile) const {
  TransposeArray(MemoryType(type).WithLanes(lanes), rows, height, RowStride(width), tile);
}

void RowBlock::TileToRows(ElementType type, int64_t width, Value tile, Value rows) const {
  TransposeArray(MemoryType(type).WithLanes(lanes), tile, RowStride(width), height, rows);
}

}  // namespace hilo
