#include "passes/simplify/lapack_transposes.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "ir/lapack_calls.h"
#include "passes/expand/matrix_builder.h"
#include "passes/rewritable.h"

namespace hilo {
namespace {

// Whether all users of a value, or of the first array in it if it is a tuple, transpose that array.
bool IsOnlyTransposed(const Instruction& value) {
  if (value.is_root() || value.uses().empty()) return false;
  return std::ranges::all_of(value.uses(), [&](const Use& use) {
    if (!value.shape().is_tuple()) return TransposesMatrices(*use.user);
    return use.user->is(Opcode::kGetTupleElement) &&
           (use.user->tuple_index() > 0 || IsOnlyTransposed(*use.user));
  });
}

char OtherTriangle(char uplo) { return uplo == 'L' ? 'U' : 'L'; }

Instruction* CallWith(Builder& b, const Instruction& call, LapackRoutine routine,
                      const LapackOptions& options, const Shape& shape, InstructionSpan operands) {
  Attributes attributes = call.attributes();
  attributes.Set({attr::kBackendConfig, ToBackendConfig(routine, options)});
  return b.Make(Opcode::kCustomCall, shape, operands, std::move(attributes));
}

// Either equation lets the call take a transposed array, and each toggles the flag `trans_x`:
//
//   op(a) = op(a^T)^T, where a^T has the other triangle
//   op(a) x = b  <=>  x^T op(a)^T = b^T
//
// No flag conjugates without transposing. So the adjoint of a complex triangle needs both or none.
Instruction* FoldIntoTrsm(Builder& b, const Instruction& call, LapackOptions options) {
  if (call.operand_count() != 2 || call.shape() != call.operand(1)->shape()) return nullptr;
  Instruction* a = call.operand(0);
  Instruction* sides = call.operand(1);
  const bool folds_a = TransposesMatrices(*a);
  const bool folds_sides = TransposesMatrices(*sides) && IsOnlyTransposed(call);
  const bool is_adjoint = options.trans_x == 'C' && IsComplex(a->shape().type());
  if (is_adjoint ? !(folds_a && folds_sides) : !(folds_a || folds_sides)) return nullptr;
  if (folds_a) {
    a = a->operand(0);
    options.uplo = OtherTriangle(options.uplo);
  }
  if (folds_sides) {
    sides = sides->operand(0);
    options.side = options.side == 'L' ? 'R' : 'L';
  }
  if (folds_a != folds_sides) options.trans_x = options.trans_x == 'N' ? 'T' : 'N';
  Instruction* x = CallWith(b, call, LapackRoutine::kTrsm, options, sides->shape(), {a, sides});
  return folds_sides ? TransposeMatrices(b, x) : x;
}

// a = l l^H  <=>  a^T = u^H u, where u = l^T.
Instruction* FoldIntoPotrf(Builder& b, const Instruction& call, LapackOptions options) {
  const Instruction& a = *call.operand(0);
  if (call.operand_count() != 1 || call.shape().elements().size() != 2 || !TransposesMatrices(a) ||
      call.shape().element(0) != a.operand(0)->shape() || !IsOnlyTransposed(call)) {
    return nullptr;
  }
  options.uplo = OtherTriangle(options.uplo);
  const Instructions results =
      Unpack(b, CallWith(b, call, LapackRoutine::kPotrf, options, call.shape(), a.operands()));
  return b.Tuple({TransposeMatrices(b, results[0]), results[1]});
}

Instruction* Fold(Builder& b, const Instruction& call) {
  const std::optional<LapackRoutine> routine = LapackRoutineOf(call);
  const bool is_trsm = routine == LapackRoutine::kTrsm;
  if ((!is_trsm && routine != LapackRoutine::kPotrf) || IsPinned(call) ||
      call.Has(attr::kOperandLayoutConstraints) || call.Get(attr::kCustomCallHasSideEffect)) {
    return nullptr;
  }
  const absl::StatusOr<LapackOptions> options =
      ParseLapackOptions(*routine, call.Get(attr::kBackendConfig));
  if (!options.ok()) return nullptr;
  return is_trsm ? FoldIntoTrsm(b, call, *options) : FoldIntoPotrf(b, call, *options);
}

}  // namespace

absl::StatusOr<bool> FoldLapackTransposes(Module& module) {
  return ExpandEach(module, Opcode::kCustomCall, Fold);
}

}  // namespace hilo
