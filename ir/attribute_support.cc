#include "ir/attribute_support.h"

#include <algorithm>
#include <cmath>
#include <string>

#include "ir/formats/proto/opaque_codec.h"
#include "ir/formats/text/attribute_text.h"
#include "ir/status.h"

namespace hilo {
namespace {

// A function that is computed in a wider type and then rounded is this close.
constexpr double kRoundedUlps = 1;

template <typename T, typename... Reason>
absl::Status Refuse(const Instruction& instruction, AttributeKey<T> key, const Reason&... reason) {
  std::string value;
  AppendValue(value, *instruction.attributes().Find(key.id));
  return Unimplemented(instruction.origins()[0]->instruction, ": ", key.id, "=", value,
                       " is not supported", reason...);
}

// The bounds of docs/numerics.md.
double UsualUlps(Opcode opcode, ElementType type) {
  using enum Opcode;
  if (BitWidth(type) < 32) return kRoundedUlps;
  switch (opcode) {
    case kExp:
    case kExp2:
    case kLog:
    case kRsqrt: return 1.5;
    case kCos:
    case kExpm1:
    case kLog1p:
    case kSin: return 2;
    case kLog2: return 2.5;
    case kErf:
    case kLogistic:
    case kTanh: return 3;
    default: return 4;
  }
}

// The error in ULPs that is within `tolerance` for every operand. A ULP is at most epsilon times
// the result, so `atol` counts only for a function whose results lie between -1 and 1.
double AllowedUlps(const ResultAccuracy::Tolerance& tolerance, Opcode opcode, ElementType type) {
  using enum Opcode;
  const double epsilon = std::ldexp(1.0, -FormatOf(type).mantissa_bits);
  const bool is_bounded =
      opcode == kCos || opcode == kErf || opcode == kLogistic || opcode == kSin || opcode == kTanh;
  return std::max({static_cast<double>(tolerance.ulps), tolerance.rtol / epsilon,
                   is_bounded ? tolerance.atol / epsilon : 0});
}

// Whether the usual function falls short of `result_accuracy`. Fails if a wider one does too.
absl::StatusOr<bool> NeedsWidening(const Instruction& instruction) {
  if (!instruction.Has(attr::kResultAccuracy)) return false;
  const ResultAccuracy& accuracy = instruction.Get(attr::kResultAccuracy);
  const ElementType type = instruction.shape().type();
  const bool can_widen = BitWidth(ComponentType(type)) < 64;
  if (instruction.is(Opcode::kSqrt) && IsFloat(type)) return false;  // It is correctly rounded.
  if (!accuracy.tolerance) return can_widen && accuracy.is_highest;
  if (!IsFloat(type)) return Refuse(instruction, attr::kResultAccuracy, " for ", type);
  const double allowed = AllowedUlps(*accuracy.tolerance, instruction.opcode(), type);
  const double usual = UsualUlps(instruction.opcode(), type);
  if (allowed >= usual) return false;
  if (can_widen && allowed >= kRoundedUlps) return true;
  return Refuse(instruction, attr::kResultAccuracy, ": the least tolerance for ",
                instruction.opcode(), " in ", type,
                " is ulps=", std::ceil(can_widen ? kRoundedUlps : usual));
}

absl::Status CheckDense(const Instruction& instruction) {
  if (!instruction.Has(attr::kSparsityConfig)) return absl::OkStatus();
  hlo::Instruction proto;
  const absl::Status read =
      OpaqueToProto(AttributeId::kSparsityConfig, instruction.Get(attr::kSparsityConfig), proto);
  const hlo::SparsityConfig& sparsity = proto.sparsity_config();
  if (read.ok() && !sparsity.has_lhs() && !sparsity.has_rhs()) return absl::OkStatus();
  return Refuse(instruction, attr::kSparsityConfig, "; give the operand as a dense array");
}

}  // namespace

absl::Status CheckAttributesSupported(const Instruction& instruction) {
  HILO_RETURN_IF_ERROR(NeedsWidening(instruction).status());
  HILO_RETURN_IF_ERROR(CheckDense(instruction));
  // XLA's GPU back end gives the gradients operands and windows as cuDNN takes them.
  if (const std::string& kind = instruction.Get(attr::kConvolutionKind);
      !kind.empty() && kind != "fprop") {
    return Refuse(instruction, attr::kConvolutionKind, "; use the module from before optimization");
  }
  if (!instruction.Get(attr::kPermuteSliceSizes).empty()) {
    return Unimplemented(instruction.origins()[0]->instruction,
                         ": a collective-permute in place is not supported");
  }
  // The other precisions only allow less than Hilo gives. This one changes what the operands mean.
  if (std::ranges::count(instruction.Get(attr::kOperandPrecision), Precision::kPackedNibble) > 0) {
    return Refuse(instruction, attr::kOperandPrecision);
  }
  return absl::OkStatus();
}

bool NeedsWiderArithmetic(const Instruction& instruction) {
  return NeedsWidening(instruction).value_or(false);
}

}  // namespace hilo
