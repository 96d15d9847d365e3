// Jacobi's method for Hermitian matrices of an even size 2h. A round zeroes the h entries (i, h +
// i) at once, then permutes rows and columns in round-robin order. After 2h - 1 rounds, a
// sweep, every pair has met and all are back in their places.
#include <cmath>

#include "passes/expand/linear_algebra.h"
#include "passes/expand/matrix_builder.h"

namespace hilo {
namespace {

using enum Opcode;
using enum Direction;

constexpr int64_t kMostSweeps = 40;  // Convergence is quadratic: about ten are usual.

// Mixes the two halves along `dimension` by {{c, s}, {-conj(s), c}}.
Instruction* Rotated(MatrixBuilder& b, Instruction* a, int64_t dimension, Instruction* c,
                     Instruction* s) {
  const int64_t h = c->shape().dimension(1);
  Instruction* first = b.SliceInDimension(a, dimension, {0, h});
  Instruction* second = b.SliceInDimension(a, dimension, {h, 2 * h});
  const auto times = [&](Instruction* factors, Instruction* half) {
    return b.Multiply(b.Broadcast(factors, half->shape().dimensions(), {0, dimension}), half);
  };
  return b.Concatenate({b.Subtract(times(c, first), times(b.Conjugated(s), second)),
                        b.Add(times(s, first), times(c, second))},
                       dimension);
}

// Moves each row or column but the first one place along this ring. Those that then stand above
// each other are the next pairs.
//
//   0   1 > 2 > 3
//     /         v
//   4 < 5 < 6 < 7
Instruction* NextPairing(MatrixBuilder& b, Instruction* a, int64_t dimension) {
  const int64_t h = a->shape().dimension(dimension) / 2;
  if (h == 1) return a;
  Instructions parts;
  for (const SliceRange& range :
       SliceRanges{{0, 1}, {h, h + 1}, {1, h - 1}, {h + 1, 2 * h}, {h - 1, h}}) {
    if (range.start < range.limit) parts.push_back(b.SliceInDimension(a, dimension, range));
  }
  return b.Concatenate(parts, dimension);
}

// One round of rotations. The state is the matrix and the eigenvectors so far.
Instructions Round(MatrixBuilder& b, Instruction* /*round*/, Instructions state) {
  Instruction* a = state[0];
  const ElementType type = a->shape().type();
  const int64_t h = a->shape().dimension(1) / 2;
  const auto diagonal = [&](int64_t row, int64_t column) {
    return b.Diagonal(
        b.Slice(a, {{0, a->shape().dimension(0)}, {row, row + h}, {column, column + h}}));
  };
  Instruction* off = diagonal(0, h);
  Instruction* size = b.Magnitude(off);
  Instruction* one = b.Like(size, 1);
  Instruction* is_live = b.Not(b.IsZero(size));
  Instruction* tau =
      b.Divide(b.RealPart(b.Subtract(diagonal(h, h), diagonal(0, 0))), b.Add(size, size));
  Instruction* root = b.Unary(kSqrt, b.Add(one, b.Multiply(tau, tau)));
  root = b.Select(b.Compare(kLt, tau, b.Like(tau, 0)), b.Negate(root), root);
  Instruction* tangent = b.Masked(is_live, b.Divide(one, b.Add(tau, root)));
  Instruction* cosine = b.Divide(one, b.Unary(kSqrt, b.Add(one, b.Multiply(tangent, tangent))));
  Instruction* c = b.Convert(cosine, type);
  Instruction* s = b.Multiply(b.Convert(b.Multiply(tangent, cosine), type), b.Unary(kSign, off));

  a = Rotated(b, Rotated(b, a, 2, c, s), 1, c, b.Conjugated(s));
  Instruction* distance = b.Magnitude(b.Subtract(b.Positions(a, 1), b.Positions(a, 2)));
  // The rotated entries are zero but for rounding errors, so set them to zero.
  a = b.Masked(b.Compare(kNe, distance, b.Integer(ElementType::kS32, h)), a);
  return {NextPairing(b, NextPairing(b, a, 1), 2),
          NextPairing(b, Rotated(b, state[1], 2, c, s), 2)};
}

// Sweeps until what is off the diagonal is negligible in every matrix. Gives a and the vectors.
Instructions Diagonalize(MatrixBuilder& b, Instruction* a) {
  const ElementType real = ComponentType(a->shape().type());
  Instruction* identity = b.Convert(b.RowIs(a, kEq), a->shape().type());
  Instruction* init = b.Tuple({a, identity, b.Integer(ElementType::kS32, kMostSweeps)});

  MatrixBuilder test(b.NewComputation("condition"));
  Instructions state = Unpack(test, test.Parameter(init->shape()));
  Instruction* sizes = test.Magnitude(state[0]);
  Instruction* off = test.Fold(kMaximum, test.Masked(test.RowIs(sizes, kNe), sizes), 0, {1, 2});
  Instruction* negligible =
      test.Multiply(test.Fold(kMaximum, sizes, 0, {1, 2}),
                    test.Scalar(real, std::ldexp(1.0, -FormatOf(real).mantissa_bits - 4)));
  test.Return(test.And(test.Fold(kOr, test.Compare(kGt, off, negligible), 0, {0}),
                       test.Not(test.IsZero(state[2]))));

  MatrixBuilder sweep(b.NewComputation("sweep"));
  state = Unpack(sweep, sweep.Parameter(init->shape()));
  Instructions next = MatrixLoop(sweep, a->shape().dimension(1) - 1, {state[0], state[1]}, Round);
  next.push_back(sweep.Subtract(state[2], sweep.Like(state[2], 1)));
  return Unpack(b, b.While(init, &test.computation(), sweep.Return(sweep.Tuple(next))));
}

// Sorts all of `arrays` along their last dimension by the first.
Instruction* SortedBy(Builder& outer, InstructionSpan arrays) {
  Builder b = outer.NewComputation("less");
  for (const Instruction* array : arrays) {
    b.Parameter(Shape::Scalar(array->shape().type()));
    b.Parameter(Shape::Scalar(array->shape().type()));
  }
  Computation* less =
      b.Return(b.Compare(kLt, b.computation().parameter(0), b.computation().parameter(1)));
  return Unpack(outer, outer.Make(kSort, arrays,
                                  {{attr::kDimensions, {arrays[0]->shape().rank() - 1}},
                                   {attr::kIsStable, true}},
                                  {less}))
      .back();
}

// See kEighWeightShift.
Instruction* WithFixedPhases(MatrixBuilder& b, Instruction* vectors) {
  const ElementType type = vectors->shape().type();
  Instruction* divisors =
      b.Add(b.Convert(b.Positions(vectors), type), b.Like(vectors, kEighWeightShift));
  Instruction* sums = b.ReduceSum(b.Divide(vectors, divisors), {1});
  Instruction* phases =
      b.Select(b.IsZero(sums), b.Like(sums, 1), b.Conjugated(b.Unary(kSign, sums)));
  return b.Multiply(vectors, b.AsRows(phases, vectors));
}

Instruction* Eigh(Builder& builder, const Instruction& call) {
  MatrixBuilder b(builder);
  Instruction* a = b.Batched(call.operand(0));
  const ElementType type = a->shape().type();
  const int64_t n = a->shape().dimension(1);
  a = b.Select(b.RowIs(a, EighReadsLowerTriangle(call) ? kGt : kLt), a,
               b.Conjugated(b.Transposed(a)));
  a = b.Select(b.RowIs(a, kEq), b.Convert(b.RealPart(a), type), a);
  Instruction* is_finite = b.Fold(kAnd, b.Unary(kIsFinite, b.Magnitude(a)), 1, {1, 2});
  a = b.Masked(b.Spread(is_finite, a), a);

  const Instructions solved =
      Diagonalize(b, b.Pad(a, b.Scalar(type, 0), {{}, {0, n % 2}, {0, n % 2}}));
  const SliceRanges unpadded = {{0, a->shape().dimension(0)}, {0, n}, {0, n}};
  Instruction* values = b.RealPart(b.Diagonal(b.Slice(solved[0], unpadded)));
  Instruction* vectors =
      WithFixedPhases(b, SortedBy(b, {b.AsRows(values, a), b.Slice(solved[1], unpadded)}));
  const auto checked = [&](Instruction* x) {
    return b.Select(b.Spread(is_finite, x), x, b.Nans(x));
  };
  return Pack(b, call.shape(), {checked(vectors), checked(SortedBy(b, {values}))});
}

}  // namespace

absl::StatusOr<bool> ExpandEigh(Module& module) {
  return ExpandEach(module, BuiltinCall::kEigh, Eigh);
}

}  // namespace hilo
