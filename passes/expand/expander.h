// What the expanders are written with: the walk over a module, and loops.
#ifndef HILO_PASSES_EXPAND_EXPANDER_H_
#define HILO_PASSES_EXPAND_EXPANDER_H_

#include <cstdint>

#include "absl/container/flat_hash_set.h"
#include "absl/functional/function_ref.h"
#include "ir/builder.h"
#include "ir/builtin_calls.h"

namespace hilo {

// Gives an instruction with the same value, or null having built nothing.
using Expansion = absl::FunctionRef<Instruction*(Builder&, const Instruction&)>;
using InstructionFilter = absl::FunctionRef<bool(const Instruction&)>;

// Expands each instruction that `wanted` accepts, in every computation, callees first. Unlike a
// simplification this is not optional, so it enters fusions and async bodies. An async body that
// comes to hold several instructions is put behind a call.
bool ExpandEach(Module& module, InstructionFilter wanted, Expansion expand);
bool ExpandEach(Module& module, Opcode opcode, Expansion expand);
// Fails on a call with the wrong shapes for its target.
absl::StatusOr<bool> ExpandEach(Module& module, BuiltinCall kind, Expansion expand);

// The computations that the instructions which `caller` accepts call, at any depth.
absl::flat_hash_set<const Computation*> ComputationsUnder(const Module& module,
                                                          InstructionFilter caller);

// The elements of a tuple, or else the value itself.
Instructions Unpack(Builder& b, Instruction* value);
// A value of `shape` from one array or from the elements of a flat tuple. Each is converted and
// reshaped to fit.
Instruction* Pack(Builder& b, const Shape& shape, InstructionSpan parts);

// The unpacked result of a copy of `callee`. The arguments are converted to its parameters' types.
Instructions Inlined(Builder& b, const Computation& callee, Instructions arguments);

// state = body(state, i) for i from 0 to count - 1. The body is a computation of its own, so all
// that it reads must be in the state. `i` is an s32 scalar, or s64 if it needs to be.
using LoopBody = absl::FunctionRef<Instructions(Builder&, Instruction* i, Instructions state)>;
Instructions ForLoop(Builder& b, int64_t count, Instructions state, LoopBody body);

// Whether it is an array without elements.
bool IsEmpty(const Instruction* x);

// s32 if that can count to `limit`, else s64.
ElementType IndexType(int64_t limit);
// f32 for the narrower floats, which are only storage. Any other type is its own.
ElementType ComputeType(ElementType type);

// x[..., i:i+1, ...] without that dimension, and the update that is its inverse.
Instruction* TakeAt(Builder& b, Instruction* x, int64_t dimension, Instruction* i);
Instruction* PutAt(Builder& b, Instruction* x, int64_t dimension, Instruction* i,
                   Instruction* value);

Instruction* Conjugate(Builder& b, Instruction* x);

}  // namespace hilo

#endif  // HILO_PASSES_EXPAND_EXPANDER_H_
