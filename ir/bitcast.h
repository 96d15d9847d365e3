// What a bitcast means: it stores its operand as one layout says, and loads the same bits as
// another says.
#ifndef HILO_IR_BITCAST_H_
#define HILO_IR_BITCAST_H_

#include <vector>

#include "absl/status/statusor.h"
#include "ir/shape.h"

namespace hilo {

// The moves by which one tile rearranges the last dimensions of a row-major array. With T(2,4):
//
//   [3,5] -pad-> [4,8] -reshape-> [2,2,2,4] -transpose {0,2,1,3}-> [2,2,2,4]
struct Tiling {
  Int64s untiled;  // It starts with extra ones if the tile has more dimensions than the array.
  Int64s padded;
  Int64s split;
  Int64s permutation;

  Int64s tiled() const { return Select(split, permutation); }
};

// The moves that put an array's elements in the order of its memory: a transpose, then each tile.
struct Storage {
  Int64s permutation;
  Int64s transposed;
  std::vector<Tiling> tilings;

  Int64s stored() const { return tilings.empty() ? transposed : tilings.back().tiled(); }
};

struct BitcastPlan {
  Storage operand;
  Storage result;
};

// A bitcast takes a pred for the byte that holds it.
inline int StorageBits(ElementType type) { return type == ElementType::kPred ? 8 : BitWidth(type); }

// Leaves out tiles that the two arrays have in common. Fails if they differ in size.
absl::StatusOr<BitcastPlan> PlanBitcast(const Shape& operand, const Shape& result);

}  // namespace hilo

#endif  // HILO_IR_BITCAST_H_
