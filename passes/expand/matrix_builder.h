// A Builder with the vocabulary of numerical linear algebra.
#ifndef HILO_PASSES_EXPAND_MATRIX_BUILDER_H_
#define HILO_PASSES_EXPAND_MATRIX_BUILDER_H_

#include "passes/expand/expander.h"

namespace hilo {

// Everything has a leading batch dimension: a matrix is [b, m, n], a vector [b, n] and a number
// [b]. Positions are integer scalars, the same for the whole batch.
class MatrixBuilder : public Builder {
 public:
  explicit MatrixBuilder(const Builder& builder) : Builder(builder) {}

  // Merges the batch dimensions before the last `rank`, and widens a narrow float.
  Instruction* Batched(Instruction* x, int64_t rank = 2);

  Instruction* Row(Instruction* a, Instruction* i) { return TakeAt(*this, a, 1, i); }
  Instruction* Column(Instruction* a, Instruction* j) { return TakeAt(*this, a, 2, j); }
  Instruction* Entry(Instruction* v, Instruction* i) { return TakeAt(*this, v, 1, i); }
  Instruction* Transposed(Instruction* a) { return Transpose(a, {0, 2, 1}); }
  Instruction* Conjugated(Instruction* x) { return Conjugate(*this, x); }

  // A number, or a vector as a column, repeated to the dimensions of `like`.
  Instruction* Spread(Instruction* x, const Instruction* like);
  // A vector repeated as each row of a matrix.
  Instruction* AsRows(Instruction* v, const Instruction* like);
  Instruction* Positions(const Instruction* like, int64_t dimension = 1);
  // Compares the position of each element along `dimension` with `i`. So Is(v, kGt, j) is true for
  // the entries of v after j.
  Instruction* Is(const Instruction* like, Direction direction, Instruction* i,
                  int64_t dimension = 1);
  // Compares the row of each element with its column. So RowIs(a, kGt) is true below the diagonal.
  Instruction* RowIs(const Instruction* like, Direction direction);

  Instruction* Like(const Instruction* x, double value) { return Splat(x->shape(), value); }
  Instruction* Masked(Instruction* keep, Instruction* x) { return Select(keep, x, Like(x, 0)); }
  Instruction* IsZero(Instruction* x) { return Compare(Direction::kEq, x, Like(x, 0)); }
  Instruction* RealPart(Instruction* x);
  Instruction* ImaginaryPart(Instruction* x);
  Instruction* Magnitude(Instruction* x) { return Unary(Opcode::kAbs, x); }
  Instruction* Nans(const Instruction* like);

  Instruction* Fold(Opcode opcode, Instruction* x, double init, Int64Span dimensions);
  Instruction* Diagonal(Instruction* a) {
    return ReduceSum(Masked(RowIs(a, Direction::kEq), a), {1});
  }
  Instruction* MatrixTimesVector(Instruction* a, Instruction* v) {
    return Dot(a, v, {2}, {1}, {0}, {0});
  }
  Instruction* VectorTimesMatrix(Instruction* v, Instruction* a) {
    return Dot(v, a, {1}, {1}, {0}, {0});
  }
  // a - column * row
  Instruction* SubtractOuter(Instruction* a, Instruction* column, Instruction* row);
};

// Exchanges the last two dimensions of an array of any rank, and tells whether an instruction does.
Instruction* TransposeMatrices(Builder& b, Instruction* x);
bool TransposesMatrices(const Instruction& instruction);

// ForLoop with a MatrixBuilder.
using MatrixLoopBody =
    absl::FunctionRef<Instructions(MatrixBuilder&, Instruction* i, Instructions state)>;
Instructions MatrixLoop(Builder& b, int64_t count, Instructions state, MatrixLoopBody body);

}  // namespace hilo

#endif  // HILO_PASSES_EXPAND_MATRIX_BUILDER_H_
