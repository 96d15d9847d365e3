// A value in a kernel that is being built, with operators, so that emitters read like the formula:
//
//   Value Lerp(Value from, Value to, Value t) { return from + t * (to - from); }
//
// The same code serves scalars and vectors: where the two meet, the scalar is splat. A C++ number
// takes the type of the value beside it.
#ifndef HILO_CODEGEN_KERNEL_VALUE_H_
#define HILO_CODEGEN_KERNEL_VALUE_H_

#include <concepts>
#include <cstdint>
#include <optional>
#include <span>

namespace hilo {

class KernelBuilder;

// The type of a register: a scalar, or a vector of any number of lanes.
struct Type {
  enum Kind : uint8_t { kBool, kSigned, kUnsigned, kFloat, kPointer, kBfloat };

  Kind kind = kBool;
  uint8_t bits = 1;  // Floats have 16 (only to convert), 32 or 64.
  int16_t lanes = 1;

  static constexpr Type Bool() { return {kBool, 1}; }
  static constexpr Type Signed(int bits) { return {kSigned, static_cast<uint8_t>(bits)}; }
  static constexpr Type Unsigned(int bits) { return {kUnsigned, static_cast<uint8_t>(bits)}; }
  static constexpr Type Float(int bits) { return {kFloat, static_cast<uint8_t>(bits)}; }
  static constexpr Type Pointer() { return {kPointer, 64}; }
  // bf16 has no arithmetic. Reinterpret makes one for an intrinsic that asks for it.
  static constexpr Type Bfloat() { return {kBfloat, 16}; }

  constexpr Type WithLanes(int count) const { return {kind, bits, static_cast<int16_t>(count)}; }
  constexpr Type scalar() const { return WithLanes(1); }
  constexpr bool is_float() const { return kind == kFloat; }
  constexpr bool is_vector() const { return lanes > 1; }
  bool operator==(const Type&) const = default;
};

class Value {
 public:
  Value() = default;
  explicit operator bool() const { return impl_ != nullptr; }

  Type type() const { return type_; }
  int lanes() const { return type_.lanes; }
  KernelBuilder& builder() const { return *builder_; }
  bool IsSameAs(Value other) const { return impl_ == other.impl_; }

 private:
  friend struct ValueAccess;

  KernelBuilder* builder_ = nullptr;
  void* impl_ = nullptr;  // An mlir::Value.
  Type type_;
  int32_t scope_ = 0;  // The loop or branch that defines it.
};

// A Value, or a number that is yet to get its type.
class Operand {
 public:
  Operand(Value value) : value_(value) {}
  template <std::integral T>
  Operand(T number) : integer_(static_cast<int64_t>(number)), real_(static_cast<double>(number)) {}
  Operand(double number) : real_(number), is_real_(true) {}

  Value value() const { return value_; }  // Null for a number.
  Value As(Value other) const;            // The value, or the number with the type of `other`.

 private:
  Value value_;
  int64_t integer_ = 0;
  double real_ = 0;
  bool is_real_ = false;
};

// `number` as a scalar of the type of `x`.
inline Value Like(Value x, Operand number) { return number.As(x); }

// The value of a constant, scalar or splat. An integer beyond 2^53 is rounded.
std::optional<double> KnownNumber(Value x);

// Both sides have one kind and width. Integers wrap. Integer / and % must not trap even where they
// are not reached, since they may be hoisted; a shift by the width or more is undefined. >> is
// arithmetic for signed types. Float operations round once each and are never contracted, unless
// the target has fast_math. There is no float %.
Value operator+(Operand a, Operand b);
Value operator-(Operand a, Operand b);
Value operator*(Operand a, Operand b);
Value operator/(Operand a, Operand b);
Value operator%(Operand a, Operand b);
Value operator&(Operand a, Operand b);
Value operator|(Operand a, Operand b);
Value operator^(Operand a, Operand b);
Value operator<<(Operand a, Operand b);
Value operator>>(Operand a, Operand b);
Value operator-(Value a);
Value operator~(Value a);  // Also the negation of a bool.

// As in C: all are false on a NaN, but for NotEqual.
Value Equal(Operand a, Operand b);
Value NotEqual(Operand a, Operand b);
Value operator<(Operand a, Operand b);
Value operator<=(Operand a, Operand b);
Value operator>(Operand a, Operand b);
Value operator>=(Operand a, Operand b);
Value IsNan(Value x);

// At least one of `a` and `b` is a Value.
Value Select(Value condition, Operand a, Operand b);
// On floats these are `a < b ? a : b` and `a > b ? a : b`, so a NaN on either side gives `b`.
Value Min(Operand a, Operand b);
Value Max(Operand a, Operand b);

Value Abs(Value x);
Value CopySign(Operand magnitude, Operand sign);
Value Fma(Operand a, Operand b, Operand c);  // Rounds once.
Value Sqrt(Value x);                         // Correctly rounded.
Value Floor(Value x);
Value Ceil(Value x);
Value Trunc(Value x);
Value RoundEven(Value x);
Value CountLeadingZeros(Value x);
Value PopulationCount(Value x);

// These keep the lanes of `x` and ignore those of `type`. Convert is C's cast, so a float must fit
// the integer type. Bitcast keeps the width.
Value Convert(Value x, Type type);
Value Bitcast(Value x, Type type);
// The same bits as `type`, whose lanes count: 16 bools as a u16, or an f64 as two u32.
Value Reinterpret(Value x, Type type);

Value Splat(Value x, int lanes);  // A vector with that many lanes stays as it is.
Value ExtractLane(Value vector, Operand lane);
Value InsertLane(Value vector, int lane, Value scalar);
// Lane i of the result is lane `lanes[i]` of `a` and `b` laid end to end.
Value Shuffle(Value a, Value b, std::span<const int> lanes);
// `count` lanes from `first` on, `step` apart.
Value ExtractLanes(Value vector, int first, int count, int step = 1);
Value AnyLane(Value mask);

}  // namespace hilo

#endif  // HILO_CODEGEN_KERNEL_VALUE_H_
