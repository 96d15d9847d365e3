#include "passes/expand/matrix_builder.h"

#include <limits>
#include <utility>

namespace hilo {
namespace {

Int64s LastTwoExchanged(int64_t rank) {
  return Concatenated(Sequence(rank - 2), {rank - 1, rank - 2});
}

}  // namespace

Instruction* MatrixBuilder::Batched(Instruction* x, int64_t rank) {
  const Int64Span sizes = x->shape().dimensions();
  return Reshape(Convert(x, ComputeType(x->shape().type())),
                 Concatenated({Product(sizes.first(sizes.size() - rank))}, sizes.last(rank)));
}

Instruction* MatrixBuilder::Spread(Instruction* x, const Instruction* like) {
  return Broadcast(x, like->shape().dimensions(), Sequence(x->shape().rank()));
}

Instruction* MatrixBuilder::AsRows(Instruction* v, const Instruction* like) {
  return Broadcast(v, like->shape().dimensions(), {0, 2});
}

Instruction* MatrixBuilder::Positions(const Instruction* like, int64_t dimension) {
  return Iota(like->shape().WithType(ElementType::kS32), dimension);
}

Instruction* MatrixBuilder::Is(const Instruction* like, Direction direction, Instruction* i,
                               int64_t dimension) {
  return Compare(direction, Positions(like, dimension),
                 Spread(Convert(i, ElementType::kS32), like));
}

Instruction* MatrixBuilder::RowIs(const Instruction* like, Direction direction) {
  return Compare(direction, Positions(like, 1), Positions(like, 2));
}

Instruction* MatrixBuilder::RealPart(Instruction* x) {
  return IsComplex(x->shape().type()) ? Unary(Opcode::kReal, x) : x;
}

Instruction* MatrixBuilder::ImaginaryPart(Instruction* x) {
  return IsComplex(x->shape().type()) ? Unary(Opcode::kImag, x) : Like(x, 0);
}

Instruction* MatrixBuilder::Nans(const Instruction* like) {
  const ElementType type = like->shape().type();
  Instruction* nan = Scalar(ComponentType(type), std::numeric_limits<double>::quiet_NaN());
  return Spread(IsComplex(type) ? Binary(Opcode::kComplex, nan, nan) : nan, like);
}

Instruction* MatrixBuilder::Fold(Opcode opcode, Instruction* x, double init, Int64Span dimensions) {
  const ElementType type = x->shape().type();
  return Reduce(x, Scalar(type, init), dimensions, ScalarBinary(opcode, type));
}

Instruction* MatrixBuilder::SubtractOuter(Instruction* a, Instruction* column, Instruction* row) {
  return Subtract(a, Multiply(Spread(column, a), AsRows(row, a)));
}

Instruction* TransposeMatrices(Builder& b, Instruction* x) {
  return b.Transpose(x, LastTwoExchanged(x->shape().rank()));
}

bool TransposesMatrices(const Instruction& instruction) {
  const int64_t rank = instruction.shape().rank();
  return instruction.is(Opcode::kTranspose) && rank >= 2 &&
         instruction.dimensions() == LastTwoExchanged(rank);
}

Instructions MatrixLoop(Builder& b, int64_t count, Instructions state, MatrixLoopBody body) {
  return ForLoop(b, count, std::move(state),
                 [&](Builder& inner, Instruction* i, Instructions state) {
                   MatrixBuilder matrices(inner);
                   return body(matrices, i, std::move(state));
                 });
}

}  // namespace hilo
