// The instruction that one partition runs in place of a global one.
#ifndef HILO_PASSES_PARTITION_LOCAL_INSTRUCTION_H_
#define HILO_PASSES_PARTITION_LOCAL_INSTRUCTION_H_

#include <vector>

#include "passes/partition/shard_builder.h"

namespace hilo::partition {

// An instruction with the split that has been chosen for it.
struct SplitInstruction {
  const Instruction& global;
  Instructions operands;  // This partition's shards of them.
  std::vector<Placement> operand_placements;
  std::vector<Placement> results;  // For each leaf.
  Shape shape;                     // Local.
};

// Mostly that is the same instruction on smaller arrays. Otherwise it also needs the shard's offset
// (iota, gather, scatter), a halo (slice, pad, windows), or a neutral value in the padding (sums).
// The result has the placements `results`, except that a reduce whose reducer is not one plain
// operation is finished here, and is not partial. A partial sum of narrow floats is given in f32.
Instruction* EmitLocal(ShardBuilder& b, SplitInstruction split);

// A copy of `global`, with its name, over other operands.
Instruction* CloneLocal(Builder& b, const Instruction& global, Instructions operands, Shape shape);

}  // namespace hilo::partition

#endif  // HILO_PASSES_PARTITION_LOCAL_INSTRUCTION_H_
