#include "codegen/cpu/matmul_dot_product.h"

namespace hilo {
namespace {

using enum ElementType;

// With fewer rows, widening the columns in registers is faster than packing them.
constexpr int64_t kLeastIntegerRows = 8;
constexpr int64_t kLeastBF16Rows = 24;
// Packing a row takes about as long as multiplying it by this many columns.
constexpr int64_t kLeastBF16Columns = 32;
constexpr int64_t kLeastBF16Steps = 16;

constexpr int kBF16MantissaBits = 7;
constexpr int kExponentBias = 127;

// The operand of a convert that keeps each value as the sum's type sees it, or else `operand`.
const Instruction* BeforeWidening(const Instruction& operand) {
  if (!operand.is(Opcode::kConvert) || BitWidth(operand.shape().type()) != 32) return &operand;
  const Instruction* source = operand.operand(0);
  return IsInteger(source->shape().type()) == IsInteger(operand.shape().type()) ? source : &operand;
}

bool FitsByte(ElementType type) { return IsInteger(type) && BitWidth(type) <= 8; }
bool FitsS16(ElementType type) { return FitsByte(type) || type == kS16; }
ElementType ByteLike(ElementType type) { return IsSigned(type) ? kS8 : kU8; }

// The words of `x`, in all `lanes`, as a vector of `narrow`.
Value Unpacked(Value x, int lanes, Type narrow) {
  return Reinterpret(Splat(x, lanes), narrow.WithLanes(lanes * 32 / narrow.bits));
}

}  // namespace

std::optional<DotProduct> DotProduct::For(const MatmulArrays& arrays,
                                          const MatmulProblem& problem) {
  const Target& target = arrays.emitter().builder().target();
  if (problem.element_bytes != 4 || problem.n < target.vector_bytes / 4) return std::nullopt;
  DotProduct dot;
  dot.rows_ = BeforeWidening(arrays.row_operand());
  dot.columns_ = BeforeWidening(arrays.column_operand());
  const ElementType rows = dot.rows_->shape().type();
  const ElementType columns = dot.columns_->shape().type();

  if (IsFloat(arrays.sum_type())) {
    if (rows != kBF16 || columns != kBF16 || target.bf16_dot_intrinsic.empty() ||
        problem.m < kLeastBF16Rows || problem.n < kLeastBF16Columns ||
        problem.k < kLeastBF16Steps) {
      return std::nullopt;
    }
    dot.row_type_ = dot.column_type_ = kBF16;
    dot.must_check_for_denormals_ = !target.fast_math;
    return dot;
  }
  if (problem.m < kLeastIntegerRows) return std::nullopt;
  if (FitsByte(rows) && FitsByte(columns) && !target.byte_dot_intrinsic.empty()) {
    dot.row_type_ = ByteLike(rows);
    dot.column_type_ = ByteLike(columns);
    dot.offsets_rows_ = dot.row_type_ == dot.column_type_;
    return dot;
  }
  if (FitsS16(rows) && FitsS16(columns) && !target.s16_dot_intrinsic.empty()) return dot;
  return std::nullopt;
}

Element DotProduct::ReadRow(const MatmulArrays& arrays, OperandElement element) const {
  element.operand = rows_;
  Element row = arrays.Read(element, row_type_);
  if (offsets_rows_) row.real = row.real ^ 0x80;
  return row;
}

Element DotProduct::ReadColumn(const MatmulArrays& arrays, OperandElement element) const {
  element.operand = columns_;
  return arrays.Read(element, column_type_);
}

Value DotProduct::Accumulate(Value row, Value columns, Value sums) const {
  KernelBuilder& b = sums.builder();
  const Target& target = b.target();
  const Type narrow = column_type_ == kBF16 ? Type::Bfloat() : RegisterType(column_type_);
  const Value x = Unpacked(row, sums.lanes(), narrow);
  const Value y = Unpacked(columns, sums.lanes(), narrow);
  switch (column_type_) {
    case kBF16: return b.Intrinsic(target.bf16_dot_intrinsic, sums.type(), {sums, x, y});
    case kS8: return b.Intrinsic(target.byte_dot_intrinsic, sums.type(), {sums, x, y});
    case kU8: return b.Intrinsic(target.byte_dot_intrinsic, sums.type(), {sums, y, x});
    default: return sums + b.Intrinsic(target.s16_dot_intrinsic, sums.type(), {x, y});
  }
}

// The excess is what a row of zeros gives, once its top bits are flipped.
Value DotProduct::AccumulateExcess(Value columns, Value excess) const {
  return Accumulate(columns.builder().Integer(Type::Unsigned(32), 0x80808080), columns, excess);
}

// Magnitudes are kept less one, so that a zero wraps around to the greatest and is never the least.
Value DotProduct::NoMagnitudes(KernelBuilder& b, int lanes) {
  return b.Integer(Type::Unsigned(16).WithLanes(2 * lanes), 0xffff);
}

Value DotProduct::LeastMagnitudes(Value words, Value least) {
  return Min((Reinterpret(words, least.type()) & 0x7fff) - 1, least);
}

// With the bias, so 0 means a denormal. A power of two counts one too low, which is safe.
Value DotProduct::LeastExponent(Value least) {
  for (int half = least.lanes() / 2; half > 0; half /= 2)
    least = Min(ExtractLanes(least, 0, half), ExtractLanes(least, half, half));
  return Convert(least >> kBF16MantissaBits, Type::Signed(32));
}

// A bf16 with the exponent e is a multiple of 2^(e - 7). So each product is a multiple of
// 2^(e_row + e_column - 14), and so is each sum of products, rounded or not. If that is at least
// the smallest normal number, 2^-126, then no sum other than zero is smaller.
Value DotProduct::CannotUnderflow(Value row_exponent, Value column_exponent) {
  constexpr int kLeastSum = 2 * kExponentBias + 2 * kBF16MantissaBits + (1 - kExponentBias);
  return (Min(row_exponent, column_exponent) > 0) & (row_exponent + column_exponent >= kLeastSum);
}

// The instruction adds the product of the upper halves first.
Value DotProduct::WidenHalf(Value words, Value turn) {
  const Value shift = Convert(turn, Type::Unsigned(32)) * 16;
  return Bitcast((words << shift) & 0xffff0000, Type::Float(32));
}

}  // namespace hilo
