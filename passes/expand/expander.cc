#include "passes/expand/expander.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "ir/status.h"
#include "passes/simplify/inliner.h"

namespace hilo {
namespace {

void WrapBodyInCall(Instruction& start) {
  Computation* body = start.called_computation();
  Builder b = Builder(start).NewComputation(body->name());
  b.computation().set_execution_thread(body->execution_thread());
  Instructions arguments;
  for (const Instruction* parameter : body->parameters())
    arguments.push_back(b.Parameter(parameter->shape()));
  start.SetCalledComputation(0, b.Return(b.Call(body, arguments)));
}

bool IsOneInstruction(const Computation& body) {
  return body.instruction_count() == body.parameters().size() + 1 &&
         body.root()->operands() == body.parameters();
}

Instructions StartsAt(Builder& b, const Shape& array, int64_t dimension, Instruction* i) {
  Instructions starts(array.rank(), array.rank() > 1 ? b.Integer(i->shape().type(), 0) : nullptr);
  starts[dimension] = i;
  return starts;
}

Int64s WithUnit(Int64s sizes, int64_t dimension) {
  sizes[dimension] = 1;
  return sizes;
}

}  // namespace

bool ExpandEach(Module& module, InstructionFilter wanted, Expansion expand) {
  absl::flat_hash_set<const Computation*> changed;
  for (Computation* computation : module.PostOrder()) {
    for (Instruction* instruction : computation->PostOrder()) {
      if (instruction->is_removed()) continue;
      if (instruction->is(Opcode::kAsyncStart) &&
          changed.contains(instruction->called_computation()) &&
          !IsOneInstruction(*instruction->called_computation())) {
        WrapBodyInCall(*instruction);
      }
      if (!wanted(*instruction)) continue;
      Builder b(*instruction);
      const int32_t first_new = computation->id_bound();
      Instruction* replacement = expand(b, *instruction);
      if (!replacement) continue;
      if (instruction->has_control_edges() && replacement->id() < first_new) {
        replacement = b.Make(Opcode::kCopy, {replacement});  // Something new to take the edges.
      }
      computation->Replace(instruction, replacement);
      changed.insert(computation);
    }
  }
  return !changed.empty();
}

bool ExpandEach(Module& module, Opcode opcode, Expansion expand) {
  return ExpandEach(
      module, [&](const Instruction& instruction) { return instruction.is(opcode); }, expand);
}

absl::StatusOr<bool> ExpandEach(Module& module, BuiltinCall kind, Expansion expand) {
  absl::Status status;
  const auto wanted = [&](const Instruction& instruction) {
    if (BuiltinCallOf(instruction) != kind) return false;
    status.Update(CheckBuiltinCall(instruction));
    return status.ok();
  };
  const bool changed = ExpandEach(module, wanted, expand);
  HILO_RETURN_IF_ERROR(status);
  return changed;
}

absl::flat_hash_set<const Computation*> ComputationsUnder(const Module& module,
                                                          InstructionFilter caller) {
  absl::flat_hash_set<const Computation*> under;
  const std::vector<Computation*> order = module.PostOrder();
  for (auto computation = order.rbegin(); computation != order.rend(); ++computation) {
    const bool is_under = under.contains(*computation);
    for (const Instruction* instruction : (*computation)->PostOrder()) {
      if (!is_under && !caller(*instruction)) continue;
      for (const Computation* callee : instruction->called_computations()) under.insert(callee);
    }
  }
  return under;
}

Instructions Unpack(Builder& b, Instruction* value) {
  if (!value->shape().is_tuple()) return {value};
  Instructions elements;
  for (size_t i = 0; i < value->shape().elements().size(); ++i)
    elements.push_back(b.GetTupleElement(value, i));
  return elements;
}

Instruction* Pack(Builder& b, const Shape& shape, InstructionSpan parts) {
  const auto fitted = [&](Instruction* part, const Shape& array) {
    return b.Reshape(b.Convert(part, array.type()), array.dimensions());
  };
  if (!shape.is_tuple()) return fitted(parts[0], shape);
  Instructions elements;
  for (Instruction* part : parts) elements.push_back(fitted(part, shape.element(elements.size())));
  return b.Tuple(elements);
}

Instructions Inlined(Builder& b, const Computation& callee, Instructions arguments) {
  for (size_t i = 0; i < arguments.size(); ++i) {
    arguments[i] = b.Convert(arguments[i], callee.parameter(i)->shape().type());
  }
  // The inliner adds to the computation of the instruction that it is given as the caller.
  Instruction* call = b.Make(Opcode::kCall, callee.root()->shape(), arguments);
  Instruction* result = InlineComputation(callee, arguments, *call);
  b.computation().Remove(call);
  Instructions parts = Unpack(b, result);
  if (result->is(Opcode::kTuple) && result->uses().empty()) b.computation().Remove(result);
  return parts;
}

Instructions ForLoop(Builder& b, int64_t count, Instructions state, LoopBody body) {
  if (count == 0) return state;
  const ElementType type = IndexType(count);
  state.push_back(b.Integer(type, 0));
  Instruction* init = b.Tuple(state);

  Builder test = b.NewComputation("condition");
  Instruction* counter = test.GetTupleElement(test.Parameter(init->shape()), std::ssize(state) - 1);
  Computation* condition =
      test.Return(test.Compare(Direction::kLt, counter, test.Integer(type, count)));

  Builder trip = b.NewComputation("body");
  state = Unpack(trip, trip.Parameter(init->shape()));
  Instruction* i = state.back();
  state.pop_back();
  state = body(trip, i, std::move(state));
  state.push_back(trip.Add(i, trip.Integer(type, 1)));

  state = Unpack(b, b.While(init, condition, trip.Return(trip.Tuple(state))));
  state.pop_back();
  return state;
}

bool IsEmpty(const Instruction* x) {
  return x->shape().is_array() && x->shape().element_count() == 0;
}

ElementType IndexType(int64_t limit) {
  return limit <= std::numeric_limits<int32_t>::max() ? ElementType::kS32 : ElementType::kS64;
}

ElementType ComputeType(ElementType type) {
  return IsFloat(type) && BitWidth(type) < 32 ? ElementType::kF32 : type;
}

Instruction* TakeAt(Builder& b, Instruction* x, int64_t dimension, Instruction* i) {
  const Shape& shape = x->shape();
  return b.Reshape(
      b.DynamicSlice(x, StartsAt(b, shape, dimension, i), WithUnit(shape.dimensions(), dimension)),
      Select(shape.dimensions(), Complement(shape.rank(), {dimension})));
}

Instruction* PutAt(Builder& b, Instruction* x, int64_t dimension, Instruction* i,
                   Instruction* value) {
  Instruction* update = b.Reshape(value, WithUnit(x->shape().dimensions(), dimension));
  return b.DynamicUpdateSlice(x, update, StartsAt(b, x->shape(), dimension, i));
}

Instruction* Conjugate(Builder& b, Instruction* x) {
  if (!IsComplex(x->shape().type())) return x;
  return b.Binary(Opcode::kComplex, b.Unary(Opcode::kReal, x), b.Negate(b.Unary(Opcode::kImag, x)));
}

}  // namespace hilo
