#include "codegen/cpu/row_block.h"

#include <algorithm>
#include <utility>

#include "codegen/cpu/transpose_square.h"
#include "codegen/kernel/loop_plan.h"
#include "ir/computation.h"

namespace hilo {
namespace {

constexpr int kRegistersInLine = 2;
constexpr int kTilesInChunk = 8;

int RegisterLanes(const Instruction& fusion, const Target& target) {
  const auto is_double = [](const Instruction* x) {
    return x->shape().type() == ElementType::kF64;
  };
  const bool has_doubles = std::ranges::any_of(fusion.called_computation()->PostOrder(), is_double);
  return target.vector_bytes / (has_doubles ? 8 : 4);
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
      height(kRegistersInLine * lanes),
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
