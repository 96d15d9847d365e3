// Makes the arrays of a module smaller.
//
// Dimensions of one size mostly stand for one thing, such as the batch. So all of them shrink
// together, and the shapes that follow from them are inferred again:
//
//   x = f32[32,10] parameter(0)              x = f32[16,10] parameter(0)
//   y = f32[320] reshape(x)         32->16   y = f32[160] reshape(x)
#ifndef HILO_TOOLS_DEBUGGER_REDUCE_SHRINK_SHAPES_H_
#define HILO_TOOLS_DEBUGGER_REDUCE_SHRINK_SHAPES_H_

#include <cstdint>

#include "absl/status/status.h"
#include "tools/debugger/reduce/candidate.h"

namespace hilo::debug {

// The sizes above 1 that the module's dimensions have, in increasing order.
Int64s DimensionSizes(const Module& module);

// Which part of a dimension the constants and the arguments keep.
enum class KeptPart : uint8_t { kFirstElement, kFirstHalf, kSecondHalf };

// Shrinks every dimension of `size`. It fails if some instruction then has no valid shape, and
// leaves the candidate of no use.
absl::Status ShrinkDimensions(Candidate& candidate, int64_t size, KeptPart part);

}  // namespace hilo::debug

#endif  // HILO_TOOLS_DEBUGGER_REDUCE_SHRINK_SHAPES_H_
