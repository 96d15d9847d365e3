// LAPACK's matrices are column-major. So without layouts, each operand and result of a call is the
// transpose of the matrix that it stands for. The simplifier removes the pairs of transposes.
#include "passes/expand/small_lapack_calls.h"

#include <algorithm>
#include <optional>

#include "ir/lapack_calls.h"
#include "ir/small_matrices.h"
#include "passes/expand/matrix_builder.h"

namespace hilo {
namespace {

using enum Opcode;
using enum Direction;

constexpr ElementType kS32 = ElementType::kS32;

bool IsAllZeros(const Instruction* x) {
  while (x->is(kBroadcast) || x->is(kReshape)) x = x->operand(0);
  return x->is(kConstant) && x->shape().element_count() == 1 && !x->literal().is_elided() &&
         x->literal().GetInteger(0) == 0;
}

// Whether each use of element `index` of a tuple compares it with zero in this direction. It may
// first go through other tuples, as it does when the layouts of a call have been spelled out.
bool IsOnlyTested(const Instruction& tuple, int64_t index, Direction direction) {
  const auto is_test = [&](const Use& use) {
    if (use.user->is(kTuple)) return IsOnlyTested(*use.user, use.index, direction);
    return use.user->is(kCompare) && use.user->Get(attr::kDirection) == direction &&
           IsAllZeros(use.user->operand(1));
  };
  return !tuple.is_root() && std::ranges::all_of(tuple.uses(), [&](const Use& use) {
    const Instruction& element = *use.user;
    if (!element.is(kGetTupleElement)) return false;
    return element.tuple_index() != index ||
           (!element.is_root() && std::ranges::all_of(element.uses(), is_test));
  });
}

// A call with the sizes of the matrices in its first operand.
class SmallCall {
 public:
  SmallCall(Builder& b, const Instruction& call, const LapackOptions& options)
      : b_(b),
        call_(call),
        options_(options),
        stored_(call.operand(0)->shape()),
        batch_(stored_.dimensions().begin(), stored_.dimensions().end() - 2),
        rows_(stored_.dimensions().rbegin()[0]),
        columns_(stored_.dimensions().rbegin()[1]) {}

  Instruction* Trsm() {
    if (call_.operand_count() != 2 || rows_ != columns_) return nullptr;
    const Shape& sides = call_.operand(1)->shape();
    if (sides.rank() != stored_.rank() || sides.element_count() == 0) return nullptr;
    const bool is_left = options_.side == 'L';
    const int64_t count = sides.dimensions().rbegin()[is_left ? 1 : 0];
    const Shape expected =
        Batch(stored_.type(), is_left ? Int64s{count, rows_} : Int64s{rows_, count});
    if (sides != expected || call_.shape() != expected) return nullptr;
    const std::string mode = options_.trans_x == 'N'   ? "NO_TRANSPOSE"
                             : options_.trans_x == 'T' ? "TRANSPOSE"
                                                       : "ADJOINT";
    return TransposeMatrices(b_, b_.Make(kTriangularSolve, {Matrices(0), Matrices(1)},
                                         {{attr::kLeftSide, is_left},
                                          {attr::kLower, options_.uplo == 'L'},
                                          {attr::kUnitDiagonal, options_.diag == 'U'},
                                          {attr::kTransposeA, mode}}));
  }

  // potrf leaves the other triangle alone. A cholesky that fails is all NaN, where the result of
  // potrf is unspecified, and is here the operand.
  Instruction* Potrf() {
    if (call_.operand_count() != 1 || rows_ != columns_ ||
        call_.shape() != Shape::Tuple({stored_, Batch(kS32, {})}) || !IsOnlyTested(call_, 1, kEq)) {
      return nullptr;
    }
    const bool is_lower = options_.uplo == 'L';
    Instruction* a = Matrices(0);
    Instruction* factor = b_.Make(kCholesky, {a}, {{attr::kLower, is_lower}});
    Instruction* is_number = b_.Compare(kEq, factor, factor);
    const Shape positions = a->shape().WithType(kS32);
    Instruction* in_triangle = b_.Compare(is_lower ? kGe : kLe, b_.Iota(positions, rank() - 2),
                                          b_.Iota(positions, rank() - 1));
    Instruction* result = b_.Select(b_.And(in_triangle, is_number), factor, a);
    Instruction* corner =
        b_.SliceInDimension(b_.SliceInDimension(factor, rank() - 2, {0, 1}), rank() - 1, {0, 1});
    Instruction* failed = b_.Reshape(b_.Compare(kNe, corner, corner), batch_);
    return b_.Tuple({TransposeMatrices(b_, result), b_.Convert(failed, kS32)});
  }

  // LAPACK counts pivots from 1. For `info`, see AnswerTestOfGetrf.
  Instruction* Getrf() {
    const Shape pivots = Batch(kS32, {std::min(rows_, columns_)});
    const Shape info = Batch(kS32, {});
    if (call_.operand_count() != 1 || call_.shape() != Shape::Tuple({stored_, pivots, info}) ||
        !IsOnlyTested(call_, 2, kGe)) {
      return nullptr;
    }
    Instruction* a = Matrices(0);
    const Shape shape = Shape::Tuple({a->shape(), pivots, Batch(kS32, {rows_})});
    const Instructions lu = Unpack(b_, MakeBuiltinCall(b_, BuiltinCall::kLu, shape, {a}));
    return b_.Tuple(
        {TransposeMatrices(b_, lu[0]), b_.Add(lu[1], b_.Integer(kS32, 1)), b_.Zeros(info)});
  }

  Instruction* Geqrf() {
    const Shape taus = Batch(stored_.type(), {std::min(rows_, columns_)});
    if (call_.operand_count() != 1 || call_.shape() != Shape::Tuple({stored_, taus}))
      return nullptr;
    Instruction* a = Matrices(0);
    const Instructions qr =
        Unpack(b_, MakeBuiltinCall(b_, BuiltinCall::kQr, Shape::Tuple({a->shape(), taus}), {a}));
    return b_.Tuple({TransposeMatrices(b_, qr[0]), qr[1]});
  }

  Instruction* Orgqr() {
    if (call_.operand_count() != 2 || call_.shape() != stored_) return nullptr;
    Instruction* taus = call_.operand(1);
    const int64_t count = taus->shape().rank() > 0 ? taus->shape().dimensions().back() : 0;
    if (count == 0 || count > columns_ || columns_ > rows_ ||
        taus->shape() != Batch(stored_.type(), {count})) {
      return nullptr;
    }
    Instruction* a = Matrices(0);
    return TransposeMatrices(
        b_, MakeBuiltinCall(b_, BuiltinCall::kHouseholderProduct, a->shape(), {a, taus}));
  }

 private:
  int64_t rank() const { return stored_.rank(); }
  Shape Batch(ElementType type, Int64Span sizes) const {
    return {type, Concatenated(batch_, sizes)};
  }
  Instruction* Matrices(int64_t operand) { return TransposeMatrices(b_, call_.operand(operand)); }

  Builder& b_;
  const Instruction& call_;
  const LapackOptions& options_;
  const Shape& stored_;
  Int64s batch_;
  int64_t rows_;
  int64_t columns_;
};

Instruction* Expand(Builder& b, const Instruction& call) {
  const std::optional<LapackRoutine> routine = LapackRoutineOf(call);
  if (!routine || call.Get(attr::kCustomCallHasSideEffect) ||
      !HoldsSmallMatrices(call.operand(0)->shape())) {
    return nullptr;
  }
  const absl::StatusOr<LapackOptions> options =
      ParseLapackOptions(*routine, call.Get(attr::kBackendConfig));
  if (!options.ok()) return nullptr;
  SmallCall small(b, call, *options);
  switch (*routine) {
    case LapackRoutine::kTrsm: return small.Trsm();
    case LapackRoutine::kPotrf: return small.Potrf();
    case LapackRoutine::kGetrf: return small.Getrf();
    case LapackRoutine::kGeqrf: return small.Geqrf();
    case LapackRoutine::kOrgqr: return small.Orgqr();
    default: return nullptr;
  }
}

// getrf gives a negative `info` only for a bad argument, which Hilo refuses by itself. With the
// test answered, the select of NaNs that depends on it goes, and with that a copy of the factors.
Instruction* AnswerTestOfGetrf(Builder& b, const Instruction& call) {
  constexpr int64_t kInfo = 2;
  const auto is_read = [](const Use& use) {
    return use.user->tuple_index() == kInfo && !use.user->uses().empty();
  };
  if (LapackRoutineOf(call) != LapackRoutine::kGetrf || call.shape().elements().size() != 3 ||
      !IsOnlyTested(call, kInfo, kGe) || std::ranges::none_of(call.uses(), is_read)) {
    return nullptr;
  }
  Instruction* same = b.Make(kCustomCall, call.shape(), call.operands(), call.attributes());
  return b.Tuple({b.GetTupleElement(same, 0), b.GetTupleElement(same, 1),
                  b.Zeros(call.shape().element(kInfo))});
}

}  // namespace

absl::StatusOr<bool> ExpandSmallLapackCalls(Module& module) {
  const bool changed = ExpandEach(module, kCustomCall, Expand);
  return ExpandEach(module, kCustomCall, AnswerTestOfGetrf) || changed;
}

}  // namespace hilo
