// What a rewrite may change, and what it must keep.
#ifndef HILO_PASSES_REWRITABLE_H_
#define HILO_PASSES_REWRITABLE_H_

#include <vector>

#include "ir/module.h"

namespace hilo {

// The computations that the entry reaches, callees first, except those whose form someone else
// relies on: the computations of fusions and custom calls, and the one instruction of an async
// body.
std::vector<Computation*> RewritableComputations(const Module& module);

// Of two equal shapes. Unlike Shape::IdenticalTo, it ignores dynamic marks.
bool SameLayouts(const Shape& a, const Shape& b);

// `value`, or a copy of it if its layout is not that of `shape`.
Instruction* InLayoutOf(Instruction* value, const Shape& shape);

// Whether `instruction` is more than its value, and so is not for a rewrite to replace: it has
// control edges, a sharding, or a dynamic size in its shape or an operand's.
bool IsPinned(const Instruction& instruction);

}  // namespace hilo

#endif  // HILO_PASSES_REWRITABLE_H_
