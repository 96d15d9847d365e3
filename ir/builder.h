// Makes instructions on behalf of an existing one. They inherit its origins and its source line, so
// that an error in any of them can name the user's code.
//
//   Builder b(*logistic);
//   Instruction* one = b.Splat(x->shape(), 1);
//   Instruction* y = b.Divide(one, b.Add(one, b.Unary(Opcode::kExp, b.Negate(x))));
//   logistic->parent().Replace(logistic, y);
#ifndef HILO_IR_BUILDER_H_
#define HILO_IR_BUILDER_H_

#include <memory>
#include <string_view>

#include "ir/module.h"

namespace hilo {

// Shapes are inferred. No method fails: an ill-formed instruction is still made, and the verifier
// says what is wrong with it. A method that would change nothing, such as a reshape to the same
// shape, returns its operand.
class Builder {
 public:
  // Adds to the computation of `origin`. All that it makes has that one's metadata and origins.
  explicit Builder(const Instruction& origin) : Builder(origin.parent(), origin) {}
  Builder(Computation& computation, const Instruction& origin);
  // For a module that a program writes from scratch: each instruction is its own origin.
  static Builder ForInput(Computation& computation);

  Computation& computation() const { return *computation_; }
  Module& module() const { return computation_->parent(); }
  // A builder with the same origin for a new, empty computation. Finish with Return.
  Builder NewComputation(std::string_view name) const;
  Computation* Return(Instruction* root) const;
  // The computation (a, b) -> opcode(a, b) on scalars.
  Computation* ScalarBinary(Opcode opcode, ElementType type) const;

  // Any instruction. The second form is for opcodes whose shape does not follow from the operands.
  Instruction* Make(Opcode opcode, InstructionSpan operands, Attributes attributes = {},
                    absl::Span<Computation* const> called = {});
  Instruction* Make(Opcode opcode, Shape shape, InstructionSpan operands,
                    Attributes attributes = {}, absl::Span<Computation* const> called = {});

  // Gives `made` an unused name and a source line. With ForInput, findings then speak of those.
  Instruction* Label(Instruction* made, std::string name, Metadata metadata = {}) const;

  Instruction* Parameter(Shape shape);  // Takes the next number.
  Instruction* Constant(Literal literal);
  Instruction* Scalar(ElementType type, double value);
  Instruction* Integer(ElementType type, int64_t value);  // Exact beyond 2^53 too.
  Instruction* Splat(const Shape& shape, double value);
  Instruction* Zeros(const Shape& shape);  // Of any shape, tuples and tokens too.
  Instruction* Iota(const Shape& shape, int64_t dimension);

  // Where one operand is a scalar and another is not, these broadcast it.
  Instruction* Unary(Opcode opcode, Instruction* x) { return Make(opcode, {x}); }
  Instruction* Binary(Opcode opcode, Instruction* x, Instruction* y);
  Instruction* Negate(Instruction* x) { return Unary(Opcode::kNegate, x); }
  Instruction* Not(Instruction* x) { return Unary(Opcode::kNot, x); }
  Instruction* Add(Instruction* x, Instruction* y) { return Binary(Opcode::kAdd, x, y); }
  Instruction* Subtract(Instruction* x, Instruction* y) { return Binary(Opcode::kSubtract, x, y); }
  Instruction* Multiply(Instruction* x, Instruction* y) { return Binary(Opcode::kMultiply, x, y); }
  Instruction* Divide(Instruction* x, Instruction* y) { return Binary(Opcode::kDivide, x, y); }
  Instruction* And(Instruction* x, Instruction* y) { return Binary(Opcode::kAnd, x, y); }
  Instruction* Or(Instruction* x, Instruction* y) { return Binary(Opcode::kOr, x, y); }
  Instruction* Minimum(Instruction* x, Instruction* y) { return Binary(Opcode::kMinimum, x, y); }
  Instruction* Maximum(Instruction* x, Instruction* y) { return Binary(Opcode::kMaximum, x, y); }
  Instruction* Compare(Direction direction, Instruction* x, Instruction* y);
  Instruction* Select(Instruction* predicate, Instruction* on_true, Instruction* on_false);
  Instruction* Convert(Instruction* x, ElementType type);
  Instruction* BitcastConvert(Instruction* x, ElementType type);  // Of the same width.

  // Dimension i of `x` becomes dimension `mapping[i]` of the result.
  Instruction* Broadcast(Instruction* x, Int64Span sizes, Int64Span mapping = {});
  Instruction* Reshape(Instruction* x, Int64Span sizes);
  Instruction* Transpose(Instruction* x, Int64Span permutation);
  Instruction* Reverse(Instruction* x, Int64Span dimensions);
  Instruction* Slice(Instruction* x, SliceRanges ranges);
  Instruction* SliceInDimension(Instruction* x, int64_t dimension, SliceRange range);
  Instruction* Pad(Instruction* x, Instruction* value, Padding padding);
  Instruction* Concatenate(InstructionSpan parts, int64_t dimension);
  Instruction* DynamicSlice(Instruction* x, InstructionSpan starts, Int64Span sizes);
  Instruction* DynamicUpdateSlice(Instruction* x, Instruction* update, InstructionSpan starts);

  Instruction* Reduce(Instruction* x, Instruction* init, Int64Span dimensions,
                      Computation* reducer);
  Instruction* ReduceSum(Instruction* x, Int64Span dimensions);
  Instruction* Dot(Instruction* lhs, Instruction* rhs, Int64Span lhs_contracting,
                   Int64Span rhs_contracting, Int64Span lhs_batch = {}, Int64Span rhs_batch = {});

  Instruction* Tuple(InstructionSpan elements) { return Make(Opcode::kTuple, elements); }
  // If `tuple` is a tuple instruction, this returns its operand and makes nothing.
  Instruction* GetTupleElement(Instruction* tuple, int64_t index);
  Instruction* Call(Computation* callee, InstructionSpan arguments);
  Instruction* While(Instruction* init, Computation* condition, Computation* body);
  // `body` has one parameter for each operand, and its root is the wrapped instruction.
  Instruction* AsyncStart(Computation* body, InstructionSpan operands);
  Instruction* AsyncDone(Instruction* start);

 private:
  explicit Builder(Computation* computation) : computation_(computation) {}
  Instruction* BroadcastLike(Instruction* x, const Instruction* other);

  Computation* computation_;
  Origins origins_;
  std::shared_ptr<const Metadata> metadata_;
  TextPosition position_;
};

}  // namespace hilo

#endif  // HILO_IR_BUILDER_H_
