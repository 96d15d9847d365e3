// Each trip has the same shapes, so its matmul runs over the whole matrix, with zeros for what is
// not yet known. That is two to six times the least arithmetic, but one loop body for any order.
#include "passes/expand/blocked_solvers.h"

#include <string>

namespace hilo {
namespace {

using enum Opcode;
using enum Direction;

constexpr int64_t kBlock = 32;  // The largest order of a small matrix.

// Extends the matrices to whole blocks, with an identity.
Instruction* PaddedToBlocks(MatrixBuilder& b, Instruction* a) {
  const int64_t n = a->shape().dimension(1);
  const int64_t missing = RoundUp(n, kBlock) - n;
  if (missing == 0) return a;
  a = b.Pad(a, b.Scalar(a->shape().type(), 0), {{}, {0, missing}, {0, missing}});
  Instruction* is_new = b.Is(a, kGe, b.Integer(ElementType::kS32, n));
  return b.Select(b.And(is_new, b.RowIs(a, kEq)), b.Like(a, 1), a);
}

Instructions StartsAt(MatrixBuilder& b, int64_t dimension, Instruction* first) {
  Instructions starts(3, b.Like(first, 0));
  starts[dimension] = first;
  return starts;
}

// The block of rows (dimension 1) or columns (dimension 2) from `first` on.
Instruction* TakeBlock(MatrixBuilder& b, Instruction* x, int64_t dimension, Instruction* first) {
  Int64s sizes = x->shape().dimensions();
  sizes[dimension] = kBlock;
  return b.DynamicSlice(x, StartsAt(b, dimension, first), sizes);
}

Instruction* PutBlock(MatrixBuilder& b, Instruction* x, int64_t dimension, Instruction* first,
                      Instruction* block) {
  return b.DynamicUpdateSlice(x, block, StartsAt(b, dimension, first));
}

// A factorization amplifies the errors of its products, so they are never made in TF32.
Instruction* MatrixProduct(MatrixBuilder& b, Instruction* x, Instruction* y) {
  Instruction* dot = b.Dot(x, y, {2}, {1}, {0}, {0});
  dot->Set(attr::kOperandPrecision, Precisions(2, Precision::kHighest));
  return dot;
}

// Computes one block of columns of L. The state is a and L, whose later columns are still zero.
Instructions CholeskyStep(MatrixBuilder& b, Instruction* trip, Instructions state) {
  Instruction* first = b.Multiply(trip, b.Like(trip, kBlock));
  Instruction* l = state[1];
  Instruction* known = MatrixProduct(b, l, b.Conjugated(b.Transposed(TakeBlock(b, l, 1, first))));
  Instruction* rest = b.Subtract(TakeBlock(b, state[0], 2, first), known);
  Instruction* diagonal = b.Make(kCholesky, {TakeBlock(b, rest, 1, first)}, {{attr::kLower, true}});
  Instruction* columns = b.Make(kTriangularSolve, {diagonal, rest},
                                {{attr::kLeftSide, false},
                                 {attr::kLower, true},
                                 {attr::kTransposeA, std::string("ADJOINT")}});
  columns = PutBlock(b, b.Masked(b.Is(columns, kGe, first), columns), 1, first, diagonal);
  return {state[0], PutBlock(b, l, 2, first, columns)};
}

}  // namespace

Instruction* CholeskyByBlocks(MatrixBuilder& b, Instruction* a) {
  const Int64s sizes = a->shape().dimensions();
  a = PaddedToBlocks(b, a);
  Instruction* l =
      MatrixLoop(b, a->shape().dimension(1) / kBlock, {a, b.Like(a, 0)}, CholeskyStep)[1];
  return b.Slice(l, {{0, sizes[0]}, {0, sizes[1]}, {0, sizes[2]}});
}

Instruction* SubstituteByBlocks(MatrixBuilder& b, Instruction* a, Instruction* rhs,
                                Triangle triangle) {
  const int64_t n = a->shape().dimension(1);
  a = PaddedToBlocks(b, a);
  const int64_t padded = a->shape().dimension(1);
  rhs = b.Pad(rhs, b.Scalar(rhs->shape().type(), 0), {{}, {0, padded - n}, {}});

  // The state is a, rhs and x, whose unknown rows are still zero.
  const auto step = [&](MatrixBuilder& b, Instruction* trip, Instructions state) -> Instructions {
    Instruction* first = b.Multiply(trip, b.Like(trip, kBlock));
    if (!triangle.is_lower) first = b.Subtract(b.Like(trip, padded - kBlock), first);
    Instruction* rows = TakeBlock(b, state[0], 1, first);
    Instruction* is_known = triangle.is_lower
                                ? b.Is(rows, kLt, first, 2)
                                : b.Is(rows, kGe, b.Add(first, b.Like(trip, kBlock)), 2);
    Instruction* rest = b.Subtract(TakeBlock(b, state[1], 1, first),
                                   MatrixProduct(b, b.Masked(is_known, rows), state[2]));
    Instruction* x = b.Make(kTriangularSolve, {TakeBlock(b, rows, 2, first), rest},
                            {{attr::kLeftSide, true},
                             {attr::kLower, triangle.is_lower},
                             {attr::kUnitDiagonal, triangle.has_unit_diagonal},
                             {attr::kTransposeA, std::string("NO_TRANSPOSE")}});
    return {state[0], state[1], PutBlock(b, state[2], 1, first, x)};
  };
  Instruction* x = MatrixLoop(b, padded / kBlock, {a, rhs, b.Like(rhs, 0)}, step)[2];
  return b.SliceInDimension(x, 1, {0, n});
}

}  // namespace hilo
