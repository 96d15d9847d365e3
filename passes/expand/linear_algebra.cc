#include "passes/expand/linear_algebra.h"

#include <algorithm>
#include <string>

#include "ir/small_matrices.h"
#include "ir/status.h"
#include "passes/expand/blocked_solvers.h"
#include "passes/expand/matrix_builder.h"

namespace hilo {
namespace {

using enum Opcode;
using enum Direction;

// Computes column j of L. The state is a and L. The columns of L from j on are still zero, so they
// drop out of the product.
Instructions CholeskyStep(MatrixBuilder& b, Instruction* j, Instructions state) {
  Instruction* l = state[1];
  Instruction* rest =
      b.Subtract(b.Column(state[0], j), b.MatrixTimesVector(l, b.Conjugated(b.Row(l, j))));
  Instruction* pivot = b.Unary(kSqrt, b.RealPart(b.Entry(rest, j)));
  pivot = b.Spread(b.Convert(pivot, l->shape().type()), rest);
  Instruction* column =
      b.Select(b.Is(rest, kEq, j), pivot, b.Masked(b.Is(rest, kGt, j), b.Divide(rest, pivot)));
  return {state[0], PutAt(b, l, 2, j, column)};
}

Instruction* CholeskyByColumns(MatrixBuilder& b, Instruction* a) {
  return MatrixLoop(b, a->shape().dimension(1), {a, b.Like(a, 0)}, CholeskyStep)[1];
}

template <auto kLowerFactor>
Instruction* Cholesky(Builder& builder, const Instruction& cholesky) {
  MatrixBuilder b(builder);
  const bool lower = cholesky.Get(attr::kLower);
  Instruction* a = b.Batched(cholesky.operand(0));
  if (!lower) a = b.Transposed(a);
  Instruction* l = kLowerFactor(b, a);
  Instruction* pivots = b.RealPart(b.Diagonal(l));
  Instruction* is_definite = b.Fold(kAnd, b.Compare(kGt, pivots, b.Like(pivots, 0)), 1, {1});
  l = b.Select(b.Spread(is_definite, l), l, b.Nans(l));
  return Pack(b, cholesky.shape(), {lower ? l : b.Transposed(l)});
}

Instruction* SubstituteByRows(MatrixBuilder& b, Instruction* a, Instruction* rhs,
                              Triangle triangle) {
  const int64_t n = a->shape().dimension(1);
  const auto step = [&](MatrixBuilder& b, Instruction* i, Instructions state) -> Instructions {
    if (!triangle.is_lower) i = b.Subtract(b.Integer(i->shape().type(), n - 1), i);
    Instruction* row = b.Row(state[0], i);
    Instruction* known =
        b.VectorTimesMatrix(b.Masked(b.Is(row, triangle.is_lower ? kLt : kGt, i), row), state[2]);
    Instruction* x = b.Subtract(b.Row(state[1], i), known);
    if (!triangle.has_unit_diagonal) x = b.Divide(x, b.Spread(b.Entry(row, i), x));
    return {state[0], state[1], PutAt(b, state[2], 1, i, x)};
  };
  return MatrixLoop(b, n, {a, rhs, b.Like(rhs, 0)}, step)[2];
}

template <auto kSubstitute>
Instruction* TriangularSolve(Builder& builder, const Instruction& solve) {
  MatrixBuilder b(builder);
  const std::string& mode = solve.Get(attr::kTransposeA);
  const bool left = solve.Get(attr::kLeftSide);
  Instruction* a = b.Batched(solve.operand(0));
  Instruction* rhs = b.Batched(solve.operand(1));
  bool lower = solve.Get(attr::kLower);
  if (mode == "ADJOINT") a = b.Conjugated(a);
  if (!left) rhs = b.Transposed(rhs);  // x a = b is a^T x^T = b^T.
  if ((mode == "ADJOINT" || mode == "TRANSPOSE") == left) {
    a = b.Transposed(a);
    lower = !lower;
  }
  Instruction* x = kSubstitute(b, a, rhs, {lower, solve.Get(attr::kUnitDiagonal)});
  return Pack(b, solve.shape(), {left ? x : b.Transposed(x)});
}

// Gives (I - tau v v^H) a.
Instruction* Reflected(MatrixBuilder& b, Instruction* a, Instruction* v, Instruction* tau) {
  return b.SubtractOuter(a, b.Multiply(v, b.Spread(tau, v)),
                         b.VectorTimesMatrix(b.Conjugated(v), a));
}

// The reflector that is stored in `column` below row j.
Instruction* Reflector(MatrixBuilder& b, Instruction* column, Instruction* j) {
  return b.Select(b.Is(column, kEq, j), b.Like(column, 1), b.Masked(b.Is(column, kGt, j), column));
}

// The Euclidean norm. It scales by the largest entry, so that squares neither overflow nor vanish.
Instruction* Norm(MatrixBuilder& b, Instruction* v) {
  Instruction* sizes = b.Magnitude(v);
  Instruction* largest = b.Fold(kMaximum, sizes, 0, {1});
  Instruction* scale = b.Select(b.IsZero(largest), b.Like(largest, 1), largest);
  Instruction* scaled = b.Divide(sizes, b.Spread(scale, v));
  return b.Multiply(scale, b.Unary(kSqrt, b.ReduceSum(b.Multiply(scaled, scaled), {1})));
}

// Zeroes column j below the diagonal with a Householder reflector. The state is a and the taus.
Instructions QrStep(MatrixBuilder& b, Instruction* j, Instructions state) {
  Instruction* a = state[0];
  Instruction* x = b.Column(a, j);
  Instruction* alpha = b.Entry(x, j);
  Instruction* length = Norm(b, b.Masked(b.Is(x, kGe, j), x));
  Instruction* sign_bit =
      b.BitcastConvert(b.RealPart(alpha), SignedType(BitWidth(length->shape().type())));
  Instruction* beta =
      b.Select(b.Compare(kLt, sign_bit, b.Like(sign_bit, 0)), length, b.Negate(length));
  beta = b.Convert(beta, a->shape().type());
  Instruction* is_done = b.And(b.Fold(kAnd, b.Or(b.Is(x, kLe, j), b.IsZero(x)), 1, {1}),
                               b.IsZero(b.ImaginaryPart(alpha)));
  Instruction* tau = b.Masked(b.Not(is_done), b.Divide(b.Subtract(beta, alpha), beta));
  Instruction* column = b.Select(b.Is(x, kEq, j), b.Spread(beta, x),
                                 b.Divide(x, b.Spread(b.Subtract(alpha, beta), x)));
  column = b.Select(b.Or(b.Is(x, kLt, j), b.Spread(is_done, x)), x, column);
  a = b.Select(b.Is(a, kGt, j, 2), Reflected(b, a, Reflector(b, column, j), b.Conjugated(tau)), a);
  return {PutAt(b, a, 2, j, column), PutAt(b, state[1], 1, j, tau)};
}

Instruction* Qr(Builder& builder, const Instruction& call) {
  MatrixBuilder b(builder);
  Instruction* a = b.Batched(call.operand(0));
  const int64_t count = call.shape().element(1).dimensions().back();
  Instruction* taus = b.Zeros(Shape(a->shape().type(), {a->shape().dimension(0), count}));
  return Pack(b, call.shape(), MatrixLoop(b, count, {a, taus}, QrStep));
}

Instruction* HouseholderProduct(Builder& builder, const Instruction& call) {
  MatrixBuilder b(builder);
  Instruction* a = b.Batched(call.operand(0));
  Instruction* taus = b.Batched(call.operand(1), 1);
  const int64_t count = taus->shape().dimension(1);
  const auto step = [&](MatrixBuilder& b, Instruction* i, Instructions state) -> Instructions {
    Instruction* j = b.Subtract(b.Integer(i->shape().type(), count - 1), i);
    return {state[0], state[1],
            Reflected(b, state[2], Reflector(b, b.Column(state[0], j), j), b.Entry(state[1], j))};
  };
  Instruction* identity = b.Convert(b.RowIs(a, kEq), a->shape().type());
  return Pack(b, call.shape(), {MatrixLoop(b, count, {a, taus, identity}, step)[2]});
}

// Exchanges entry or row j of each batch element with the one that `pivots` names.
Instruction* Swapped(MatrixBuilder& b, Instruction* x, Instruction* j, Instruction* pivots) {
  const Int64s others = Complement(x->shape().rank(), {1});
  Instruction* is_pivot = b.Is(x, kEq, pivots);
  const auto repeated = [&](Instruction* row) {
    return b.Broadcast(row, x->shape().dimensions(), others);
  };
  return b.Select(b.Is(x, kEq, j), repeated(b.ReduceSum(b.Masked(is_pivot, x), {1})),
                  b.Select(is_pivot, repeated(TakeAt(b, x, 1, j)), x));
}

// For each matrix, the first row from j on in which the column `x` is largest. NaNs count as zero.
Instruction* PivotRows(MatrixBuilder& b, Instruction* x, Instruction* j) {
  Instruction* sizes = b.Add(b.Magnitude(b.RealPart(x)), b.Magnitude(b.ImaginaryPart(x)));
  Instruction* is_candidate = b.Is(x, kGe, j);
  sizes = b.Masked(b.And(is_candidate, b.Compare(kEq, sizes, sizes)), sizes);
  Instruction* is_best =
      b.And(is_candidate, b.Compare(kEq, sizes, b.Spread(b.Fold(kMaximum, sizes, 0, {1}), x)));
  const double rows = static_cast<double>(x->shape().dimension(1));
  Instruction* positions = b.Positions(x);
  return b.Fold(kMinimum, b.Select(is_best, positions, b.Like(positions, rows)), rows, {1});
}

// Eliminates column j with partial pivoting. The state is a, the pivots and the permutation.
Instructions LuStep(MatrixBuilder& b, Instruction* j, Instructions state) {
  Instruction* pivots = PivotRows(b, b.Column(state[0], j), j);
  Instruction* a = Swapped(b, state[0], j, pivots);
  Instruction* x = b.Column(a, j);
  Instruction* pivot = b.Entry(x, j);
  pivot = b.Select(b.IsZero(pivot), b.Like(pivot, 1), pivot);
  x = b.Select(b.Is(x, kGt, j), b.Divide(x, b.Spread(pivot, x)), x);
  a = b.Select(b.And(b.Is(a, kGt, j, 1), b.Is(a, kGt, j, 2)), b.SubtractOuter(a, x, b.Row(a, j)),
               a);
  return {PutAt(b, a, 2, j, x), PutAt(b, state[1], 1, j, pivots), Swapped(b, state[2], j, pivots)};
}

Instruction* Lu(Builder& builder, const Instruction& call) {
  MatrixBuilder b(builder);
  Instruction* a = b.Batched(call.operand(0));
  const Int64s& sizes = a->shape().dimensions();
  const int64_t count = std::min(sizes[1], sizes[2]);
  Instruction* pivots = b.Zeros(Shape(ElementType::kS32, {sizes[0], count}));
  Instruction* permutation = b.Iota(Shape(ElementType::kS32, {sizes[0], sizes[1]}), 1);
  return Pack(b, call.shape(), MatrixLoop(b, count, {a, pivots, permutation}, LuStep));
}

// The same operation in the type that its loop would compute in.
Instruction* Widened(Builder& b, const Instruction& operation) {
  const ElementType type = ComputeType(operation.shape().Leaves()[0].type());
  Instructions operands;
  for (Instruction* operand : operation.operands()) operands.push_back(b.Convert(operand, type));
  Shapes results = operation.shape().Leaves();
  for (Shape& result : results) {
    if (IsFloat(result.type())) result = result.WithType(type);
  }
  const Shape shape = operation.shape().is_tuple() ? Shape::Tuple(results) : results[0];
  Instruction* wide = b.Make(operation.opcode(), shape, operands, operation.attributes());
  return Pack(b, operation.shape(), Unpack(b, wide));
}

Instruction* ExpandUnlessSmall(Builder& b, const Instruction& operation) {
  if (IsSmallMatrixOperation(operation)) return nullptr;
  const Shape& matrices = operation.operand(0)->shape();
  if (HoldsSmallMatrices(matrices) && ComputeType(matrices.type()) != matrices.type() &&
      std::ranges::none_of(operation.operands(), IsEmpty)) {
    return Widened(b, operation);
  }
  if (operation.is(kCholesky)) return Cholesky<CholeskyByBlocks>(b, operation);
  if (operation.is(kTriangularSolve)) return TriangularSolve<SubstituteByBlocks>(b, operation);
  if (BuiltinCallOf(operation) == BuiltinCall::kLu) return Lu(b, operation);
  if (BuiltinCallOf(operation) == BuiltinCall::kQr) return Qr(b, operation);
  return HouseholderProduct(b, operation);
}

}  // namespace

absl::StatusOr<bool> ExpandLargeMatrixOperations(Module& module) {
  return ExpandEach(module, IsSolveOrFactorization, ExpandUnlessSmall);
}

absl::StatusOr<bool> ExpandCholesky(Module& module) {
  return ExpandEach(module, kCholesky, Cholesky<CholeskyByColumns>);
}

absl::StatusOr<bool> ExpandTriangularSolve(Module& module) {
  return ExpandEach(module, kTriangularSolve, TriangularSolve<SubstituteByRows>);
}

absl::StatusOr<bool> ExpandQr(Module& module) {
  HILO_ASSIGN_OR_RETURN(const bool factors, ExpandEach(module, BuiltinCall::kQr, Qr));
  HILO_ASSIGN_OR_RETURN(const bool products,
                        ExpandEach(module, BuiltinCall::kHouseholderProduct, HouseholderProduct));
  return factors || products;
}

absl::StatusOr<bool> ExpandLu(Module& module) { return ExpandEach(module, BuiltinCall::kLu, Lu); }

}  // namespace hilo
