// What collectives compute, once all who take part have arrived.
#ifndef HILO_IR_INTERPRETER_COLLECTIVES_H_
#define HILO_IR_INTERPRETER_COLLECTIVES_H_

#include <span>

#include "ir/collective_groups.h"
#include "ir/interpreter/scalar_function.h"

namespace hilo::interpreter {

// The ranks that `rank` must wait for, itself among them, in the order of their group.
absl::StatusOr<Int64s> Participants(const Instruction& collective, Mesh mesh, int64_t rank);

// The value on each of `ranks`, from the operands on each.
absl::StatusOr<Literals> Exchange(const Instruction& collective, Mesh mesh, Int64Span ranks,
                                  std::span<const Literals> operands, const Evaluator& evaluator,
                                  WideReducers& wide_reducers);

}  // namespace hilo::interpreter

#endif  // HILO_IR_INTERPRETER_COLLECTIVES_H_
