// Turns a module with bounded dynamic shapes into one with static shapes.
//
// An array such as f32[<=8] becomes an f32[8], and an s32 scalar that holds its size. The elements
// beyond that size are *padding*, and may hold anything. Most instructions work on the padding too,
// and do no harm. One that mixes elements first gets its padding masked:
//
//   cut = f32[<=8] set-dimension-size(x, n)        masked = select(iota < n, x, 0)
//   sum = f32[] reduce(cut, zero), add       =>    sum = f32[] reduce(masked, zero), add
//
// Sizes travel into and out of loops, branches and calls in a tuple beside the value. The compiler
// and the interpreter's device both run this rewrite.
#ifndef HILO_IR_DYNAMIC_PADDER_H_
#define HILO_IR_DYNAMIC_PADDER_H_

#include "absl/status/statusor.h"
#include "ir/literal.h"
#include "ir/module.h"

namespace hilo {

struct PadderOptions {
  // A buffer has no dynamic size, so a dynamic result is refused unless this is set. The module
  // then gives (result, size, size, ...), with zeros as padding and a size for each dynamic
  // dimension.
  bool append_sizes = false;
};

bool HasDynamicShapes(const Module& module);

// A dynamic parameter of the entry has the size of its bound. An instruction that has no rule for a
// dynamic operand is refused by name, and so is a dimension without a bound.
absl::StatusOr<bool> PadDynamicShapes(Module& module, const PadderOptions& options = {});

// Takes what a module that was padded with `append_sizes` gave, and the shape that its result had
// before. Gives the result with each array cut to its size.
absl::StatusOr<Literal> CutToSizes(const Literal& padded, const Shape& dynamic_shape);

}  // namespace hilo

#endif  // HILO_IR_DYNAMIC_PADDER_H_
