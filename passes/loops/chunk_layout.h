// How the arrays of a loop look in one chunk of its lanes, and how an instruction is rebuilt on
// them.
#ifndef HILO_PASSES_LOOPS_CHUNK_LAYOUT_H_
#define HILO_PASSES_LOOPS_CHUNK_LAYOUT_H_

#include <cstdint>

#include "ir/builder.h"
#include "passes/loops/axes.h"

namespace hilo {

// With 1024 lanes in dimension 0 and chunks of 32, f32[1024,6,6] becomes f32[32,6,6]. With the
// lanes last it becomes f32[6,6,32], so that each scalar of a lane's program is a few whole
// vectors.
struct ChunkLayout {
  int64_t lanes = 0;  // Of one chunk.
  bool has_lanes_last = false;

  // In all of these, `lane_dimension` is that of the whole array. kNoDimension changes nothing.

  // For each dimension of the chunk, the one of the whole array that it stands for.
  Int64s Order(int64_t rank, int64_t lane_dimension) const;
  Shape ShapeOf(const Shape& whole, int64_t lane_dimension) const;
  // Between a chunk whose dimensions are in the whole array's order, and one in this layout.
  Instruction* Arrange(Builder& b, Instruction* chunk, int64_t lane_dimension) const;
  Instruction* Restore(Builder& b, Instruction* chunk, int64_t lane_dimension) const;
};

// Whether `instruction` can work on arrays with the lanes last. All others get transposes around
// them.
bool WorksWithLanesLast(const Instruction& instruction);

// Does what `model` does, for one chunk along `axis`. Gives one instruction for each array of its
// result. For a reduced axis, that is the chunk's part of the sum.
Instructions RebuildForChunk(Builder& b, const Instruction& model, const Axis& axis,
                             InstructionSpan operands, const ChunkLayout& layout);

// The arrays of `value`, which is an array or a flat tuple.
Instructions ArraysOf(Builder& b, Instruction* value);

}  // namespace hilo

#endif  // HILO_PASSES_LOOPS_CHUNK_LAYOUT_H_
