// Rewrites all of HLO in terms of the few operations that the back ends know.
//
// Primitives: the elementwise opcodes, on operands of one shape and type;
// bitcast-convert of equal width, constant, iota, broadcast, reshape, transpose, slice, reverse,
// pad, concatenate, dynamic-slice and dynamic-update-slice with scalar starts, copy, gather,
// scatter, reduce, reduce-window, sort, topk, dot and convolution. The operands of a dot or
// convolution have one type, which may differ from the result's. Reducers and comparators hold
// only scalar primitives. No primitive but a constant has an operand or result without elements.
// The transforms of ir/dft.h and the operations of ir/small_matrices.h are primitives too.
//
// Commands: while, conditional, call, fusion, tuple, get-tuple-element, parameter, after-all,
// async-start and -done, opt-barrier, the collectives, replica-id, partition-id and custom-call.
#ifndef HILO_PASSES_EXPAND_EXPAND_H_
#define HILO_PASSES_EXPAND_EXPAND_H_

#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/module.h"

namespace hilo {

struct ExpansionPass {
  std::string_view name;  // For hilo-opt.
  std::string_view summary;
  absl::StatusOr<bool> (*run)(Module&);
};

// The one list of expanders, in the order in which they run. One of them is in it twice.
std::vector<ExpansionPass> ExpansionPasses();

// Runs every expander, on a module without layouts. What has no meaning here (dynamic shapes,
// infeed, outfeed, send and recv) is refused by name.
absl::StatusOr<bool> ExpandToPrimitives(Module& module);

// Whether the module holds only the primitives and commands above.
absl::Status CheckPrimitives(const Module& module);

// Removes opt-barriers, which ExpandToPrimitives keeps so that they can hold back the simplifier.
absl::StatusOr<bool> RemoveOptimizationBarriers(Module& module);

}  // namespace hilo

#endif  // HILO_PASSES_EXPAND_EXPAND_H_
