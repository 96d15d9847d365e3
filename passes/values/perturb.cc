#include "passes/values/perturb.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "ir/builder.h"
#include "ir/builtin_calls.h"
#include "ir/reducer.h"
#include "ir/worklist.h"
#include "passes/expand/expander.h"

namespace hilo::values {
namespace {

using enum Opcode;

// In epsilons. These are the bounds that docs/numerics.md gives.
constexpr double kFunctionError = 4;
constexpr double kComplexError = 16;
// A float scalar that is a whole number below this is taken for a counter, which is exact.
constexpr double kLargestCounter = 1 << 20;

bool HoldsFloats(const Shape& leaf) {
  return leaf.is_array() && IsFloat(ComponentType(leaf.type()));
}

double Epsilon(ElementType type) {
  return std::ldexp(1.0, -FormatOf(ComponentType(type)).mantissa_bits);
}

Rounding RoundingOfElementwise(const Instruction& x) {
  constexpr Opcode kCorrectlyRounded[] = {kAdd, kSubtract, kMultiply, kDivide, kSqrt, kFma};
  const bool is_arithmetic = std::ranges::count(kCorrectlyRounded, x.opcode()) > 0;
  if (IsComplex(x.operand(0)->shape().type())) {
    const bool rounds = is_arithmetic || IsExpensive(x.opcode()) || x.is(kAbs) || x.is(kSign);
    return rounds ? Rounding::kFunction : Rounding::kNone;
  }
  if (is_arithmetic) return Rounding::kCorrect;
  return IsExpensive(x.opcode()) && !x.is(kRemainder) ? Rounding::kFunction : Rounding::kNone;
}

bool RoundsWithin(const Computation& reducer) {
  UniqueWorklist<const Computation*> pending(&reducer);
  while (const Computation* computation = pending.Pop()) {
    for (const Instruction* x : computation->PostOrder()) {
      if (IsElementwise(x->opcode()) && HoldsFloats(x->shape()) &&
          RoundingOfElementwise(*x) != Rounding::kNone) {
        return true;
      }
      for (const Computation* callee : x->called_computations()) pending.Push(callee);
    }
  }
  return false;
}

Rounding RoundingOfReduction(const Instruction& x) {
  const Computation& reducer = *x.called_computations().back();
  if (!RoundsWithin(reducer)) return Rounding::kNone;
  const bool is_plain = x.is(kReduce) || x.is(kReduceWindow) || x.is(kScatter);
  return is_plain && IsFloat(x.shape().type()) && AddsFloats(reducer) ? Rounding::kSum
                                                                      : Rounding::kAlgorithm;
}

// What an async pair runs: the root of its body, or the start itself if that is a collective.
const Instruction& AsyncOperation(const Instruction& done) {
  const Instruction* start = done.operand(0);
  while (start->is(kAsyncUpdate)) start = start->operand(0);
  return start->is(kAsyncStart) ? *start->called_computation()->root() : *start;
}

Rounding RoundingOfOperation(const Instruction& x) {
  if (!std::ranges::any_of(x.shape().Leaves(), HoldsFloats)) return Rounding::kNone;
  if (IsElementwise(x.opcode())) return RoundingOfElementwise(x);
  switch (x.opcode()) {
    case kDot:
    case kConvolution: return IsComplex(x.shape().type()) ? Rounding::kAlgorithm : Rounding::kSum;
    case kReduce:
    case kReduceWindow:
    case kScatter:
    case kSelectAndScatter:
    case kAllReduce:
    case kAllReduceStart:
    case kReduceScatter: return RoundingOfReduction(x);
    case kScan: return IsSumOfFloats(x) ? Rounding::kAlgorithm : Rounding::kNone;
    case kBatchNormGrad:
    case kBatchNormInference:
    case kBatchNormTraining:
    case kCholesky:
    case kFft:
    case kRaggedDot:
    case kScaledDot:
    case kTriangularSolve: return Rounding::kAlgorithm;
    case kCustomCall: {
      const BuiltinCall call = BuiltinCallOf(x);
      const bool is_exact = call == BuiltinCall::kIdentity || call == BuiltinCall::kAllocate ||
                            call == BuiltinCall::kTopK;
      return is_exact ? Rounding::kNone : Rounding::kAlgorithm;
    }
    default: return Rounding::kNone;
  }
}

// Emits the perturbation of one instruction.
class Perturber {
 public:
  Perturber(Instruction& instruction, double sum_epsilons, uint64_t seed)
      : b_(instruction), instruction_(instruction), sum_epsilons_(sum_epsilons), seed_(seed) {}

  void Run(Rounding rounding) {
    // Moving the operands of an algorithm stands for its backward error.
    if (rounding == Rounding::kAlgorithm) MoveOperands();
    const std::vector<Use> uses(instruction_.uses().begin(), instruction_.uses().end());
    Instruction* moved = MoveResult(&instruction_, rounding);
    for (const Use& use : uses) use.user->SetOperand(use.index, moved);
    if (instruction_.is_root()) instruction_.parent().set_root(moved);
  }

 private:
  // |x|, in the real type that arithmetic on x is done in.
  Instruction* Magnitude(Instruction* x) {
    return b_.Unary(kAbs, b_.Convert(x, ComputeType(x->shape().type())));
  }

  Instruction* Times(double factor, Instruction* x) {
    return b_.Multiply(x, b_.Scalar(x->shape().type(), factor));
  }

  Instruction* FiniteOrZero(Instruction* x) {
    return b_.Select(b_.Unary(kIsFinite, x), x, b_.Scalar(x->shape().type(), 0));
  }

  // Whether each element moves up: one bit of a hash of its code and the seed.
  Instruction* MovesUp(Instruction* x) {
    constexpr ElementType kWord = ElementType::kU64;
    const auto word = [&](uint64_t value) {
      return b_.Integer(kWord, static_cast<int64_t>(value));
    };
    Instruction* code = b_.BitcastConvert(x, UnsignedType(BitWidth(x->shape().type())));
    Instruction* hash = b_.Add(b_.Convert(code, kWord), word(seed_ / 2 * 0x6a09e667f3bcc909));
    hash = b_.Multiply(hash, word(0x9e3779b97f4a7c15));
    hash = b_.Binary(kXor, hash, b_.Binary(kShiftRightLogical, hash, word(32)));
    hash = b_.Multiply(hash, word(0xbb67ae8584caa73b));
    return b_.Compare(Direction::kEq, b_.Binary(kShiftRightLogical, hash, word(63)),
                      word(seed_ % 2));
  }

  // `x`, up or down by `distance`. Where that is 0 or not finite, the element keeps its bits.
  Instruction* Move(Instruction* x, Instruction* distance) {
    if (IsComplex(x->shape().type())) {
      Instruction* real = Move(b_.Unary(kReal, x), distance);
      return b_.Binary(kComplex, real, Move(b_.Unary(kImag, x), distance));
    }
    distance = FiniteOrZero(distance);
    Instruction* wide = b_.Convert(x, distance->shape().type());
    Instruction* moved = b_.Add(wide, b_.Select(MovesUp(wide), distance, b_.Negate(distance)));
    Instruction* stays =
        b_.Compare(Direction::kEq, distance, b_.Scalar(distance->shape().type(), 0));
    return b_.Select(stays, x, b_.Convert(moved, x->shape().type()));
  }

  // The sum of the magnitudes of the terms: the instruction again, on the magnitudes of its
  // operands.
  Instruction* SumOfMagnitudes() {
    Instructions operands;
    for (Instruction* operand : instruction_.operands()) {
      operands.push_back(IsFloat(operand->shape().type()) ? b_.Unary(kAbs, operand) : operand);
    }
    return Magnitude(instruction_.parent().AddClone(instruction_, operands));
  }

  Instruction* LargestOf(Instruction* magnitudes) {
    const ElementType type = magnitudes->shape().type();
    return b_.Reduce(FiniteOrZero(magnitudes), b_.Scalar(type, 0),
                     Sequence(magnitudes->shape().rank()), b_.ScalarBinary(kMaximum, type));
  }

  Instruction* IsCounter(Instruction* magnitude) {
    Instruction* is_whole = b_.Compare(Direction::kEq, b_.Unary(kFloor, magnitude), magnitude);
    Instruction* limit = b_.Scalar(magnitude->shape().type(), kLargestCounter);
    return b_.And(is_whole, b_.Compare(Direction::kLt, magnitude, limit));
  }

  // How far rounding may have moved each element of `x`, which is a leaf of the result.
  Instruction* ErrorOf(Instruction* x, Rounding rounding) {
    const ElementType type = x->shape().type();
    const double wide_epsilon = Epsilon(ComputeType(type));
    Instruction* magnitude = Magnitude(x);
    Instruction* last_place = Times(Epsilon(type), magnitude);
    switch (rounding) {
      case Rounding::kFunction: {
        const double epsilons = IsComplex(type) ? kComplexError : kFunctionError;
        return Times(std::max(Epsilon(type), epsilons * wide_epsilon), magnitude);
      }
      case Rounding::kSum:
        return b_.Add(last_place,
                      FiniteOrZero(Times(sum_epsilons_ * wide_epsilon, SumOfMagnitudes())));
      case Rounding::kAlgorithm:
        return b_.Add(last_place, Times(sum_epsilons_ * wide_epsilon, LargestOf(magnitude)));
      default:
        if (!x->shape().is_scalar()) return last_place;
        return b_.Select(IsCounter(magnitude), b_.Scalar(magnitude->shape().type(), 0), last_place);
    }
  }

  Instruction* MoveResult(Instruction* x, Rounding rounding) {
    const Shape shape = x->shape();
    if (shape.is_tuple()) {
      Instructions elements;
      for (int64_t i = 0; i < std::ssize(shape.elements()); ++i) {
        elements.push_back(MoveResult(b_.GetTupleElement(x, i), rounding));
      }
      return b_.Tuple(elements);
    }
    if (!HoldsFloats(shape)) return x;
    Instruction* moved = Move(x, ErrorOf(x, rounding));
    moved->set_shape(shape);  // A bitcast may depend on its layout.
    return moved;
  }

  void MoveOperands() {
    if (IsAsyncDone(instruction_.opcode())) return;
    for (int64_t i = 0; i < instruction_.operand_count(); ++i) {
      Instruction* operand = instruction_.operand(i);
      if (!HoldsFloats(operand->shape())) continue;
      const double error = sum_epsilons_ * Epsilon(ComputeType(operand->shape().type()));
      Instruction* moved = Move(operand, Times(error, Magnitude(operand)));
      moved->set_shape(operand->shape());
      instruction_.SetOperand(i, moved);
    }
  }

  Builder b_;
  Instruction& instruction_;
  const double sum_epsilons_;
  const uint64_t seed_;
};

}  // namespace

// Nothing can go between the halves of an async pair, so its done stands for its operation.
Rounding RoundingOfInstruction(const Instruction& instruction) {
  if (IsAsyncStart(instruction.opcode())) return Rounding::kNone;
  if (!IsAsyncDone(instruction.opcode())) return RoundingOfOperation(instruction);
  const Rounding rounding = RoundingOfOperation(AsyncOperation(instruction));
  return rounding == Rounding::kSum ? Rounding::kAlgorithm : rounding;
}

Instructions ExecutedInstructions(const Module& module) {
  Instructions executed;
  UniqueWorklist<Computation*> pending(module.entry());
  while (const Computation* computation = pending.Pop()) {
    for (Instruction* instruction : computation->PostOrder()) {
      executed.push_back(instruction);
      const Instruction& caller =
          instruction->is(kAsyncStart) ? *instruction->called_computation()->root() : *instruction;
      if (IsControlFlow(caller.opcode()) || caller.is(kFusion)) {
        pending.Push(caller.called_computations());
      }
    }
  }
  return executed;
}

std::unique_ptr<Module> PerturbRounding(const Module& module, double sum_epsilons,
                                        absl::FunctionRef<bool(const Instruction&)> is_free,
                                        uint64_t seed) {
  std::unique_ptr<Module> copy = module.Clone();
  copy->header().is_scheduled = false;
  // All are chosen first, since a perturbation changes the operands of the instructions after it.
  Instructions chosen = ExecutedInstructions(*copy);
  std::erase_if(chosen, [&](const Instruction* x) {
    return RoundingOfInstruction(*x) == Rounding::kNone || !is_free(*x);
  });
  for (Instruction* instruction : chosen) {
    Perturber(*instruction, sum_epsilons, seed).Run(RoundingOfInstruction(*instruction));
  }
  return copy;
}

}  // namespace hilo::values
