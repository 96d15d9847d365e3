// Gaussian elimination with partial pivoting on tridiagonal systems, with one trip for each row.
// A row is an array [3 + k, batch]: its three entries from the first that can be nonzero, and then
// its k right-hand sides. So each step works on whole vectors of the batch.
#include "passes/expand/linear_algebra.h"
#include "passes/expand/matrix_builder.h"

namespace hilo {
namespace {

using enum Opcode;
using enum Direction;

constexpr int64_t kBands = 3;

Instruction* RightSides(MatrixBuilder& b, Instruction* row) {
  return b.SliceInDimension(row, 0, {kBands, row->shape().dimension(0)});
}

// One entry of each matrix's row, repeated to the dimensions of `like`.
Instruction* Band(MatrixBuilder& b, Instruction* row, int64_t band, const Instruction* like) {
  Instruction* entries =
      b.Reshape(b.SliceInDimension(row, 0, {band, band + 1}), {row->shape().dimension(1)});
  return b.Broadcast(entries, like->shape().dimensions(), {1});
}

// (eliminated, x, y | b) => (x, y, 0 | b)
Instruction* WithoutFirstEntry(MatrixBuilder& b, Instruction* row) {
  Instruction* zero = b.Like(b.SliceInDimension(row, 0, {0, 1}), 0);
  return b.Concatenate({b.SliceInDimension(row, 0, {1, kBands}), zero, RightSides(b, row)}, 0);
}

// All rows of all systems, as an array [n, 3 + k, batch].
Instruction* RowsOf(MatrixBuilder& b, const Instruction& call) {
  Instruction* sides = b.Batched(call.operand(3));
  const int64_t batch = sides->shape().dimension(0);
  const int64_t n = sides->shape().dimension(1);
  Instructions parts;
  for (int64_t band = 0; band < kBands; ++band) {
    parts.push_back(b.Reshape(b.Batched(call.operand(band), 1), {batch, n, 1}));
  }
  // The last row has no entry above the diagonal, whatever the operand holds there.
  parts.back() = b.Masked(b.Is(parts.back(), kLt, b.Integer(IndexType(n), n - 1)), parts.back());
  parts.push_back(sides);
  return b.Transpose(b.Concatenate(parts, 2), {1, 2, 0});
}

// Eliminates below the diagonal in column i. The state is the rows from the second on, what is left
// of row i, and the rows of U so far.
Instructions EliminationStep(MatrixBuilder& b, Instruction* i, Instructions state) {
  Instruction* current = state[1];
  Instruction* next = TakeAt(b, state[0], 0, i);
  const auto first = [&](Instruction* row) { return Band(b, row, 0, row); };
  Instruction* exchanges = b.Compare(kGt, b.Magnitude(first(next)), b.Magnitude(first(current)));
  Instruction* pivot_row = b.Select(exchanges, next, current);
  Instruction* other_row = b.Select(exchanges, current, next);
  Instruction* factor =
      b.Masked(b.Not(b.IsZero(first(pivot_row))), b.Divide(first(other_row), first(pivot_row)));
  Instruction* rest = b.Subtract(other_row, b.Multiply(factor, pivot_row));
  return {state[0], WithoutFirstEntry(b, rest), PutAt(b, state[2], 0, i, pivot_row)};
}

// y / pivot, by the rule of PivotPerturbation. `perturbation` is epsilon times the largest entry of
// U.
Instruction* PerturbedQuotient(MatrixBuilder& b, Instruction* y, Instruction* pivot,
                               Instruction* perturbation) {
  const ElementType type = y->shape().type();
  Instruction* least = b.Multiply(b.Binary(kMaximum, b.Magnitude(y), b.Like(perturbation, 1)),
                                  b.Like(perturbation, PivotPerturbationFor(type).smallest_normal));
  Instruction* step = b.Binary(kMaximum, least, perturbation);
  step = b.Select(b.Compare(kLt, b.RealPart(pivot), b.Like(step, 0)), b.Negate(step), step);
  return b.Divide(y, b.Select(b.Compare(kLt, b.Magnitude(pivot), least),
                              b.Add(pivot, b.Convert(step, type)), pivot));
}

// Solves for one row, from the last up. The state is the rows of U, the perturbation, x[i + 1], x[i
// + 2], and all of x so far.
Instructions SubstitutionStep(MatrixBuilder& b, Instruction* trip, Instructions state) {
  const int64_t n = state[0]->shape().dimension(0);
  Instruction* i = b.Subtract(b.Integer(trip->shape().type(), n - 1), trip);
  Instruction* row = TakeAt(b, state[0], 0, i);
  Instruction* y = RightSides(b, row);
  y = b.Subtract(y, b.Multiply(Band(b, row, 1, y), state[2]));
  y = b.Subtract(y, b.Multiply(Band(b, row, 2, y), state[3]));
  Instruction* perturbation = b.Broadcast(state[1], y->shape().dimensions(), {1});
  Instruction* x = PerturbedQuotient(b, y, Band(b, row, 0, y), perturbation);
  return {state[0], state[1], x, state[2], PutAt(b, state[4], 0, i, x)};
}

Instruction* TridiagonalSolve(Builder& builder, const Instruction& call) {
  MatrixBuilder b(builder);
  Instruction* rows = RowsOf(b, call);
  const ElementType type = rows->shape().type();
  const int64_t n = rows->shape().dimension(0);
  const int64_t sides = rows->shape().dimension(1) - kBands;
  const int64_t batch = rows->shape().dimension(2);

  // A row of zeros follows the last one.
  Instruction* later_rows = b.Pad(rows, b.Scalar(type, 0), {{-1, 1}, {0, 0}, {0, 0}});
  Instruction* first_row = WithoutFirstEntry(b, TakeAt(b, rows, 0, b.Integer(IndexType(n), 0)));
  Instruction* u = MatrixLoop(b, n, {later_rows, first_row, b.Like(rows, 0)}, EliminationStep)[2];

  Instruction* largest =
      b.Fold(kMaximum, b.Magnitude(b.SliceInDimension(u, 1, {0, kBands})), 0, {0, 1});
  Instruction* perturbation =
      b.Multiply(largest, b.Like(largest, PivotPerturbationFor(type).epsilon));
  Instruction* beyond = b.Zeros(Shape(type, {sides, batch}));
  Instruction* x = b.Zeros(Shape(type, {n, sides, batch}));
  x = MatrixLoop(b, n, {u, perturbation, beyond, beyond, x}, SubstitutionStep)[4];
  return Pack(b, call.shape(), {b.Transpose(x, {2, 0, 1})});
}

}  // namespace

absl::StatusOr<bool> ExpandTridiagonalSolve(Module& module) {
  return ExpandEach(module, BuiltinCall::kPerturbedTridiagonalSolve, TridiagonalSolve);
}

}  // namespace hilo
