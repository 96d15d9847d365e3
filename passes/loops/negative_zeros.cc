#include "passes/loops/negative_zeros.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "ir/fusion.h"

namespace hilo {
namespace {

// A loop is analyzed once in each round, so these bound the work at 3^4 visits of an instruction.
constexpr int kMostRounds = 3;
constexpr int kDeepestNesting = 4;

ZeroFlags Unknown(const Shape& shape) {
  ZeroFlags flags;
  for (const Shape& leaf : shape.Leaves()) flags.push_back(IsInteger(leaf.type()));
  return flags;
}

ZeroFlags Both(ZeroFlags a, const ZeroFlags& b) {
  for (size_t i = 0; i < a.size(); ++i) a[i] = a[i] && b[i];
  return a;
}

bool IsFreeConstant(const Literal& literal) {
  if (literal.is_elided()) return false;
  if (!IsFloat(literal.shape().type())) {
    return std::ranges::all_of(literal.bytes(),
                               [](std::byte byte) { return byte == std::byte{0}; });
  }
  for (int64_t i = 0; i < literal.shape().element_count(); ++i) {
    if (literal.GetDouble(i) == 0 && std::signbit(literal.GetDouble(i))) return false;
  }
  return true;
}

bool IsPlainScatter(const Instruction& scatter) {
  const ElementType type = scatter.shape().type();
  return scatter.operand_count() == 3 && scatter.operand(2)->shape().type() == type &&
         scatter.called_computation()->root()->shape().type() == type;
}

}  // namespace

ZeroAnalysis::ZeroAnalysis(const Computation& computation, ZeroFlags parameter, int depth)
    : depth_(depth) {
  if (!parameter.empty()) Set(*computation.parameter(0), std::move(parameter));
}

// Tuples and their elements are looked through, so that a pass may make them freely.
ZeroFlags ZeroAnalysis::Of(const Instruction& instruction) const {
  if (const auto known = flags_.find(&instruction); known != flags_.end()) {
    ZeroFlags flags = known->second;
    flags.resize(instruction.shape().leaf_count());  // A pass may have added results.
    return flags;
  }
  if (instruction.is(Opcode::kTuple) && instruction.shape().nesting() == 1) {
    ZeroFlags flags;
    for (const Instruction* element : instruction.operands()) flags.push_back(IsFree(*element));
    return flags;
  }
  if (instruction.is(Opcode::kGetTupleElement) && instruction.operand(0)->shape().nesting() == 1) {
    const auto tuple = flags_.find(instruction.operand(0));
    const auto index = static_cast<size_t>(instruction.tuple_index());
    if (tuple != flags_.end() && index < tuple->second.size() && tuple->second[index])
      return {true};
  }
  return Unknown(instruction.shape());
}

void ZeroAnalysis::Add(const Instruction& instruction) {
  if (instruction.is(Opcode::kWhile)) {
    Set(instruction, Preserved(instruction, Of(*instruction.operand(0))));
  } else if (instruction.is(Opcode::kConditional)) {
    ZeroFlags flags(instruction.shape().leaf_count(), true);
    for (int64_t i = 1; i < instruction.operand_count(); ++i) {
      flags = Both(flags,
                   OfResult(*instruction.called_computation(i - 1), Of(*instruction.operand(i))));
    }
    Set(instruction, std::move(flags));
  } else if (instruction.shape().is_array() && ComputesFreeArray(instruction)) {
    Set(instruction, {true});
  }
}

ZeroFlags ZeroAnalysis::OfResult(const Computation& callee, ZeroFlags parameter) const {
  if (depth_ >= kDeepestNesting) return Unknown(callee.root()->shape());
  ZeroAnalysis inner(callee, std::move(parameter), depth_ + 1);
  for (const Instruction* instruction : callee.PostOrder()) inner.Add(*instruction);
  return inner.Of(*callee.root());
}

ZeroFlags ZeroAnalysis::Preserved(const Instruction& loop, ZeroFlags assumed) const {
  for (int round = 0; round < kMostRounds; ++round) {
    ZeroFlags kept = Both(assumed, OfResult(*loop.while_body(), assumed));
    if (kept == assumed) return kept;
    assumed = std::move(kept);
  }
  return Unknown(loop.shape());
}

bool ZeroAnalysis::ComputesFreeArray(const Instruction& instruction) const {
  // A conversion to the result's type could round a tiny negative number to -0.
  const auto is_free = [&](const Instruction* operand) {
    return operand->shape().type() == instruction.shape().type() && IsFree(*operand);
  };
  const InstructionSpan operands = instruction.operands();
  if (!HasKnownZeros(instruction.shape().type())) return false;
  switch (instruction.opcode()) {
    case Opcode::kConstant: return IsFreeConstant(instruction.literal());
    // A sum is -0 only if both terms are.
    case Opcode::kAdd: return std::ranges::any_of(operands, is_free);
    case Opcode::kBroadcast:
    case Opcode::kDynamicSlice:
    case Opcode::kGather:
    case Opcode::kReshape:
    case Opcode::kReverse:
    case Opcode::kSlice:
    case Opcode::kTranspose: return is_free(operands[0]);
    case Opcode::kConcatenate: return std::ranges::all_of(operands, is_free);
    case Opcode::kDynamicUpdateSlice:
    case Opcode::kPad: return is_free(operands[0]) && is_free(operands[1]);
    case Opcode::kSelect: return is_free(operands[1]) && is_free(operands[2]);
    case Opcode::kScatter:
      return is_free(operands[0]) &&
             (ScatterAdds(instruction) || (ScatterAssigns(instruction) && is_free(operands[2])));
    default: return false;
  }
}

bool HasKnownZeros(ElementType type) {
  return IsInteger(type) || IsComplex(type) || (IsFloat(type) && BitWidth(type) >= 16);
}

Instruction* AnyNegativeZero(Builder& b, Instruction* array) {
  const ElementType type = array->shape().type();
  if (IsComplex(type)) {
    Instruction* in_real = AnyNegativeZero(b, b.Unary(Opcode::kReal, array));
    return b.Or(in_real, AnyNegativeZero(b, b.Unary(Opcode::kImag, array)));
  }
  const ElementType bits = UnsignedType(BitWidth(type));
  Instruction* sign = b.Integer(bits, static_cast<int64_t>(uint64_t{1} << (BitWidth(type) - 1)));
  Instruction* found = b.Compare(Direction::kEq, b.BitcastConvert(array, bits), sign);
  Instruction* none = b.Scalar(ElementType::kPred, 0);
  return b.Reduce(found, none, Sequence(array->shape().rank()),
                  b.ScalarBinary(Opcode::kOr, ElementType::kPred));
}

bool ScatterAdds(const Instruction& scatter) {
  return IsPlainScatter(scatter) &&
         MatchBinaryReducer(*scatter.called_computation()) == Opcode::kAdd;
}

bool ScatterAssigns(const Instruction& scatter) {
  const Computation& reducer = *scatter.called_computation();
  return IsPlainScatter(scatter) && reducer.root() == reducer.parameter(1);
}

}  // namespace hilo
