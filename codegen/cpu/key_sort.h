// Finds the stable order of the elements of a line by unsigned integer keys.
//
// A key and a position are packed into one word, so that sorting the words is stable. Keys that do
// not fit one word take several rounds, the least significant first. For a line of 1024:
//
//   an f32 key    one round     [ key: 32 bits | position: 10 bits ]
//   an f64 key    two rounds    [ low half | position ], then [ high half | place after round 1 ]
#ifndef HILO_CODEGEN_CPU_KEY_SORT_H_
#define HILO_CODEGEN_CPU_KEY_SORT_H_

#include <cstdint>
#include <functional>
#include <vector>

#include "codegen/kernel/elemental.h"

namespace hilo {

// Orders and lists are arrays of this type, which holds positions along the line.
inline constexpr ElementType kPositionType = ElementType::kS32;
inline constexpr int64_t kLongestKeyedLine = int64_t{1} << 30;

struct LineKeys {
  int64_t length = 0;     // Of the line. At least 2.
  std::vector<int> bits;  // Of each key, the most significant first.
  std::function<Value(int key, Index along)> get;
};

// Gives the address of the line's positions, in order.
Value EmitKeySort(ElementalEmitter& emitter, const LineKeys& keys);

// Puts the first `count` positions of `list` in order, in place. Ties keep their order in the list.
void EmitKeySortOfList(ElementalEmitter& emitter, const LineKeys& keys, Value list, Value count,
                       int64_t capacity);
// A list has room for the lanes of a vector past its end.
Value AllocateList(KernelBuilder& b, int64_t capacity);

// Visits the first `count` entries of an order of a line of `length`, several at a time. `rank` is
// the place in the order, and `along` the position that stands there.
void ForEachInOrder(ElementalEmitter& emitter, Value order, int64_t count, int64_t length,
                    absl::FunctionRef<void(Index rank, Index along)> visit);

}  // namespace hilo

#endif  // HILO_CODEGEN_CPU_KEY_SORT_H_
