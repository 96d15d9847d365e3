// The block of rows that a staged kernel works on, and how it lies in the thread's scratch memory.
//
// The lanes run along the rows. So a sweep never combines lanes, the scalars of the rows are
// vectors, and a matmul only broadcasts its other operand, whatever that one's width.
//
//                 height: 2 or 4 registers
//                +--------+--------+
//     column 0   |        |        |  |
//     column 1   |        |        |  | one chunk, which stays in the L1 cache
//        ...     +--------+--------+
#ifndef HILO_CODEGEN_CPU_ROW_BLOCK_H_
#define HILO_CODEGEN_CPU_ROW_BLOCK_H_

#include <cstdint>

#include "codegen/kernel/elemental.h"
#include "ir/stage_walk.h"

namespace hilo {

struct RowBlock {
  RowBlock(ElementalEmitter& emitter, const Instruction& fusion);

  int64_t blocks() const { return CeilDiv(plan.rows, height); }
  int64_t chunks() const { return CeilDiv(plan.row_length, chunk); }
  // Where the chunk that begins at `first_column` ends.
  Value ChunkEnd(Value first_column) const;

  // Makes `block`, of the current batch, the current one.
  void Enter(Value block);
  // The row at `offset` in the block, without lanes.
  Index OneRow(Value offset) const { return emitter.Bind(first_row + offset, plan.rows); }

  // A tile is `lines` vectors of `height` elements in the thread's scratch.
  Value AllocateTile(int64_t lines, ElementType type) const;
  Element LoadLine(ElementType type, Value tile, Value line) const;
  void StoreLine(const Element& element, Value tile, Value line) const;

  // A row-major array of `height` rows, each padded to whole registers, and zero at first.
  int64_t RowStride(int64_t width) const { return RoundUp(width, lanes); }
  Value AllocateRows(int64_t width, ElementType type) const;
  // Between such an array and a tile of RowStride(width) lines.
  void RowsToTile(ElementType type, int64_t width, Value rows, Value tile) const;
  void TileToRows(ElementType type, int64_t width, Value tile, Value rows) const;

  ElementalEmitter& emitter;
  KernelBuilder& b;
  const KernelPlan& plan;
  const int lanes;  // Of one register.
  const int height;
  const int tile_lines;  // That a matmul keeps in registers.
  const int64_t chunk;   // A multiple of `tile_lines` and of `lanes`.

  // Of the current block.
  Index batch = nullptr;
  Value first_row;
  Value rows_in_use;
  Value row_mask;       // Null if every block is full.
  Index row = nullptr;  // With a lane for each.
};

}  // namespace hilo

#endif  // HILO_CODEGEN_CPU_ROW_BLOCK_H_
