// Recognizes the two kinds of carry that do not make one trip of a loop wait for another: counters,
// and stacks, into which a scan writes its outputs. It works before and after fusion.
//
//   for (i = 0; i < 10; ++i) ys[9 - i] = f(xs[i]);     i is a counter, and ys is a stack
#ifndef HILO_PASSES_LOOPS_CARRIES_H_
#define HILO_PASSES_LOOPS_CARRIES_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "ir/instruction.h"

namespace hilo {

// An integer that is `first + trip * step` on each trip, and never wraps around.
struct Progression {
  int64_t first = 0;
  int64_t step = 0;
  bool operator==(const Progression&) const = default;
};

struct Carry {
  enum class Kind : uint8_t {
    kOther,
    kUnchanged,
    kCounter,
    // The loop never reads it, and each trip writes a window that no other trip writes.
    kStack,
  };

  Kind kind = Kind::kOther;
  Progression progression;  // Of a counter's value, or of where a stack's window starts.
  int64_t dimension = 0;    // Along which that window moves.
  bool is_filled = false;   // The windows cover the stack, so its first value does not matter.
};

// One for each carry, or none unless `loop` has a KnownTripCount and a flat tuple as its state.
std::vector<Carry> ClassifyCarries(const Instruction& loop);

}  // namespace hilo

#endif  // HILO_PASSES_LOOPS_CARRIES_H_
