// How the arrays of a loop look in one chunk of its lanes, and how an instruction is rebuilt on
// them.
#ifndef HILO_PASSES_LOOPS_CHUNK_LAYOUT_H_
#define HILO_PASSES_LOOPS_CHUNK_LAYOUT_H_

#include <cstdint>

#include "ir/builder.h"
#include "passes/loops/axes.h"

namespace hilo {

// Where a chunk has its lanes. With 1024 lanes in chunks of 32, f32[6,1024,5] becomes:
enum class LanePlace : uint8_t {
  kUnchanged,  // f32[6,32,5]
  kFirst,      // f32[32,6,5]. For a few lanes with long arrays, along which the vectors then run.
  kLast,       // f32[6,5,32]. Each scalar of a lane's program is a few whole vectors.
};

struct ChunkLayout {
  int64_t lanes = 0;  // Of one chunk.
  LanePlace place = LanePlace::kUnchanged;

  // In all of these, `lane_dimension` is that of the whole array. kNoDimension changes nothing.

  // For each dimension of the chunk, the one of the whole array that it stands for.
  Int64s Order(int64_t rank, int64_t lane_dimension) const;
  Shape ShapeOf(const Shape& whole, int64_t lane_dimension) const;
  // Between a chunk whose dimensions are in the whole array's order, and one in this layout.
  Instruction* Arrange(Builder& b, Instruction* chunk, int64_t lane_dimension) const;
  Instruction* Restore(Builder& b, Instruction* chunk, int64_t lane_dimension) const;
};

// Whether `instruction` can work on arrays whose lanes have been moved. All others get transposes
// around them.
bool WorksWithMovedLanes(const Instruction& instruction);

// Does what `model` does, for one chunk along `axis`. Gives one instruction for each array of its
// result. For a reduced axis, that is the chunk's part of the sum.
Instructions RebuildForChunk(Builder& b, const Instruction& model, const Axis& axis,
                             InstructionSpan operands, const ChunkLayout& layout);

// The arrays of `value`, which is an array or a flat tuple.
Instructions ArraysOf(Builder& b, Instruction* value);

}  // namespace hilo

#endif  // HILO_PASSES_LOOPS_CHUNK_LAYOUT_H_
