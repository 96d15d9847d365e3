#include "ir/builtin_calls.h"

#include <algorithm>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "ir/dft.h"
#include "ir/status.h"

namespace hilo {
namespace {

using enum BuiltinCall;

constexpr std::pair<std::string_view, BuiltinCall> kTargets[] = {
    {"Sharding", kIdentity},
    {"xla.sdy.FuncResultSharding", kIdentity},
    {"xla.sdy.PropagationBarrier", kIdentity},
    {"xla.sdy.GlobalToLocalShape", kIdentity},
    {"xla.sdy.LocalToGlobalShape", kIdentity},
    {"SPMDFullToShardShape", kIdentity},
    {"SPMDShardToFullShape", kIdentity},
    {"LayoutConstraint", kIdentity},
    {"annotate_device_placement", kIdentity},
    {"MoveToHost", kIdentity},
    {"MoveToDevice", kIdentity},
    {"PinToDevice", kIdentity},
    {"AllocateBuffer", kAllocate},
    {"xla.sdy.ShardingGroup", kAllocate},  // An annotation that gives the empty tuple.
    {"TopK", kTopK},
    {"Qr", kQr},
    {"ProductOfElementaryHouseholderReflectors", kHouseholderProduct},
    {"LuDecomposition", kLu},
    {"Eigh", kEigh},
    {"tridiagonal_solve_perturbed_ffi", kPerturbedTridiagonalSolve},
    {"hilo.dft", kDft},
    {"hilo.inverse_dft", kInverseDft},
};

// The shape of `like` with `sizes` in place of its last `count` dimensions.
Shape WithTail(ElementType type, const Shape& like, int64_t count, Int64Span sizes) {
  return {type, Concatenated(Int64Span(like.dimensions()).first(like.rank() - count), sizes)};
}

std::optional<Shape> FactorizationShape(const Instruction& call) {
  const BuiltinCall kind = BuiltinCallOf(call);
  if (call.operand_count() != (kind == kHouseholderProduct ? 2 : 1)) return std::nullopt;
  const Shape& a = call.operand(0)->shape();
  if (!IsFloat(ComponentType(a.type())) || a.rank() < 2) return std::nullopt;
  const int64_t m = a.dimension(a.rank() - 2);
  const int64_t n = a.dimension(a.rank() - 1);
  const auto vector = [&](ElementType type, int64_t size) { return WithTail(type, a, 2, {size}); };
  if (kind == kQr) return Shape::Tuple({a, vector(a.type(), std::min(m, n))});
  if (kind == kLu) {
    return Shape::Tuple(
        {a, vector(ElementType::kS32, std::min(m, n)), vector(ElementType::kS32, m)});
  }
  if (kind == kEigh && m == n) return Shape::Tuple({a, vector(ComponentType(a.type()), n)});
  if (kind == kEigh) return std::nullopt;
  const Shape& taus = call.operand(1)->shape();
  if (taus.rank() == 0) return std::nullopt;
  const int64_t k = taus.dimensions().back();
  if (m < n || k > n || taus != vector(a.type(), k)) return std::nullopt;
  return a;
}

std::optional<Shape> TopKShape(const Instruction& call) {
  if (call.operand_count() != 1 || call.shape().elements().empty()) return std::nullopt;
  const Shape& x = call.operand(0)->shape();
  const Shape& values = call.shape().element(0);
  if (x.rank() == 0 || values.rank() == 0 || IsComplex(x.type())) return std::nullopt;
  const int64_t k = std::min(values.dimensions().back(), x.dimensions().back());
  return Shape::Tuple({WithTail(x.type(), x, 1, {k}), WithTail(ElementType::kS32, x, 1, {k})});
}

std::optional<Shape> TridiagonalSolveShape(const Instruction& call) {
  if (call.operand_count() != 4) return std::nullopt;
  const Shape& b = call.operand(3)->shape();
  if (!IsFloat(ComponentType(b.type())) || b.rank() < 2) return std::nullopt;
  for (int i = 0; i < 3; ++i) {
    if (call.operand(i)->shape() != WithTail(b.type(), b, 1, {})) return std::nullopt;
  }
  return b;
}

// The shape that the call must have, or nothing if its operands do not fit it.
std::optional<Shape> ResultShape(const Instruction& call) {
  switch (BuiltinCallOf(call)) {
    case kTopK: return TopKShape(call);
    case kPerturbedTridiagonalSolve: return TridiagonalSolveShape(call);
    case kDft:
    case kInverseDft: return MatchDft(call) ? std::optional(call.shape()) : std::nullopt;
    default: return FactorizationShape(call);
  }
}

}  // namespace

PivotPerturbation PivotPerturbationFor(ElementType type) {
  const auto of = []<typename T>(T) {
    return PivotPerturbation{std::numeric_limits<T>::epsilon(), std::numeric_limits<T>::min()};
  };
  return ComponentType(type) == ElementType::kF64 ? of(0.0) : of(0.0f);
}

BuiltinCall BuiltinCallOf(const Instruction& instruction) {
  if (!instruction.is(Opcode::kCustomCall)) return kNone;
  for (const auto& [target, kind] : kTargets) {
    if (target == instruction.Get(attr::kCustomCallTarget)) return kind;
  }
  return kNone;
}

Instruction* MakeBuiltinCall(Builder& b, BuiltinCall kind, const Shape& shape,
                             InstructionSpan operands) {
  const auto* row = std::ranges::find(kTargets, kind, [](const auto& r) { return r.second; });
  return b.Make(Opcode::kCustomCall, shape, operands,
                {{attr::kCustomCallTarget, std::string(row->first)}});
}

absl::Status CheckBuiltinCall(const Instruction& call) {
  const BuiltinCall kind = BuiltinCallOf(call);
  if (kind == kNone) return absl::OkStatus();
  Shapes operands;
  for (const Instruction* operand : call.operands()) operands.push_back(operand->shape());
  const Shape all = Shape::Tuple(operands);
  const std::string& target = call.Get(attr::kCustomCallTarget);
  if (kind == kIdentity) {
    if (call.shape() == all || (operands.size() == 1 && call.shape() == operands[0])) {
      return absl::OkStatus();
    }
    return Unimplemented(call.name(), ": custom call \"", target, "\" turns ", all, " into ",
                         call.shape(),
                         ", which needs a partitioner; give the module its num_partitions, and run",
                         " the pass spmd-partitioner");
  }
  if (kind == kAllocate ? operands.empty() || call.shape().byte_size() == 0
                        : call.shape() == ResultShape(call)) {
    return absl::OkStatus();
  }
  return InvalidArgument(call.name(), ": custom call \"", target, "\" cannot give ", call.shape(),
                         " from ", all);
}

}  // namespace hilo
