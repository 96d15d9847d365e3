#include "codegen/kernel/value.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "codegen/kernel/mlir/state.h"
#include "ir/status.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

namespace hilo {
namespace {

namespace arith = mlir::arith;
namespace LLVM = mlir::LLVM;

KernelBuilder::State& StateOf(Value value) { return value.builder().state(); }

// Two operands with one type, and what is known of them.
struct Pair {
  Pair(Operand first, Operand second) {
    const Value like = first.value() ? first.value() : second.value();
    HILO_CHECK(like, "one side must be a Value");
    a = first.As(like);
    b = second.As(like);
    HILO_CHECK(a.type().scalar() == b.type().scalar(), "operands differ: kind ", +a.type().kind,
               " of ", +a.type().bits, " bits and kind ", +b.type().kind, " of ", +b.type().bits,
               " bits");
    type = a.type().WithLanes(std::max(a.lanes(), b.lanes()));
    a = Splat(a, type.lanes);
    b = Splat(b, type.lanes);
    if (type.is_float()) return;
    known_a = IntegerOf(a);
    known_b = IntegerOf(b);
  }

  bool known() const { return known_a && known_b; }
  bool is_signed() const { return type.kind == Type::kSigned; }
  uint64_t bits_a() const { return *known_a; }
  uint64_t bits_b() const { return *known_b; }
  Value Constant(uint64_t bits) const {
    return a.builder().Integer(type, static_cast<int64_t>(bits));
  }

  Pair& WithConstantSecond() {
    if (known_a && !known_b) {
      std::swap(a, b);
      std::swap(known_a, known_b);
    }
    return *this;
  }

  template <typename Op>
  Value Apply() const {
    return StateOf(a).Pure<Op>(type, {a, b});
  }

  template <typename Op>
  Value ApplyFloat() const {
    const auto flags = a.builder().target().fast_math ? arith::FastMathFlags::contract
                                                      : arith::FastMathFlags::none;
    return StateOf(a).Pure<Op>(type, {a, b}, {}, [&](mlir::OpBuilder& builder, mlir::Location at) {
      return Op::create(builder, at, Impl(a), Impl(b), flags);
    });
  }

  Value a;
  Value b;
  Type type;
  std::optional<int64_t> known_a;
  std::optional<int64_t> known_b;
};

Value Compare(const Pair& p, arith::CmpFPredicate on_floats, arith::CmpIPredicate on_signed,
              arith::CmpIPredicate on_unsigned) {
  const Type type = Type::Bool().WithLanes(p.type.lanes);
  if (p.type.is_float()) {
    return StateOf(p.a).Pure<arith::CmpFOp>(type, {p.a, p.b}, {static_cast<int64_t>(on_floats)},
                                            [&](mlir::OpBuilder& b, mlir::Location at) {
                                              return arith::CmpFOp::create(b, at, on_floats,
                                                                           Impl(p.a), Impl(p.b));
                                            });
  }
  const arith::CmpIPredicate predicate = p.is_signed() ? on_signed : on_unsigned;
  if (p.known()) {
    return p.a.builder().Integer(type,
                                 arith::applyCmpPredicate(predicate, llvm::APInt(64, p.bits_a()),
                                                          llvm::APInt(64, p.bits_b())));
  }
  return StateOf(p.a).Pure<arith::CmpIOp>(type, {p.a, p.b}, {static_cast<int64_t>(predicate)},
                                          [&](mlir::OpBuilder& b, mlir::Location at) {
                                            return arith::CmpIOp::create(b, at, predicate,
                                                                         Impl(p.a), Impl(p.b));
                                          });
}

template <typename Op>
Value Unary(Value x) {
  return StateOf(x).Pure<Op>(x.type(), {x});
}

template <typename Op>
Value Cast(Value x, Type type) {
  return StateOf(x).Pure<Op>(type, {x});
}

Value LaneIndex(Value vector, Operand lane) {
  return lane.As(vector.builder().Integer(Type::Signed(32), 0));
}

}  // namespace

Value Operand::As(Value other) const {
  if (value_) return value_;
  KernelBuilder& b = other.builder();
  const Type type = other.type().scalar();
  return type.is_float() || is_real_ ? b.Float(type, real_) : b.Integer(type, integer_);
}

std::optional<double> KnownNumber(Value x) {
  if (const std::optional<int64_t> known = IntegerOf(x)) {
    return x.type().kind == Type::kSigned ? static_cast<double>(*known)
                                          : static_cast<double>(static_cast<uint64_t>(*known));
  }
  const auto& floats = StateOf(x).floats;
  const auto known = floats.find(Impl(x).getAsOpaquePointer());
  return known == floats.end() ? std::nullopt : std::optional(known->second);
}

Value operator+(Operand a, Operand b) {
  const Pair p = Pair(a, b).WithConstantSecond();
  if (p.type.is_float()) return p.ApplyFloat<arith::AddFOp>();
  if (p.known()) return p.Constant(p.bits_a() + p.bits_b());
  return p.known_b == 0 ? p.a : p.Apply<arith::AddIOp>();
}

Value operator-(Operand a, Operand b) {
  const Pair p(a, b);
  if (p.type.is_float()) return p.ApplyFloat<arith::SubFOp>();
  if (p.known()) return p.Constant(p.bits_a() - p.bits_b());
  return p.known_b == 0 ? p.a : p.Apply<arith::SubIOp>();
}

Value operator*(Operand a, Operand b) {
  const Pair p = Pair(a, b).WithConstantSecond();
  if (p.type.is_float()) return p.ApplyFloat<arith::MulFOp>();
  if (p.known()) return p.Constant(p.bits_a() * p.bits_b());
  return p.known_b == 1 ? p.a : p.known_b == 0 ? p.b : p.Apply<arith::MulIOp>();
}

Value operator/(Operand a, Operand b) {
  const Pair p(a, b);
  if (p.type.is_float()) return p.ApplyFloat<arith::DivFOp>();
  if (p.known_a >= 0 && p.known_b > 0) return p.Constant(p.bits_a() / p.bits_b());
  if (p.known_b == 1) return p.a;
  return p.is_signed() ? p.Apply<arith::DivSIOp>() : p.Apply<arith::DivUIOp>();
}

Value operator%(Operand a, Operand b) {
  const Pair p(a, b);
  HILO_CHECK(!p.type.is_float());
  if (p.known_a >= 0 && p.known_b > 0) return p.Constant(p.bits_a() % p.bits_b());
  if (p.known_b == 1) return p.Constant(0);
  return p.is_signed() ? p.Apply<arith::RemSIOp>() : p.Apply<arith::RemUIOp>();
}

Value operator&(Operand a, Operand b) {
  const Pair p = Pair(a, b).WithConstantSecond();
  if (p.known()) return p.Constant(p.bits_a() & p.bits_b());
  if (p.known_b == 0) return p.b;
  return p.known_b && p.b.IsSameAs(p.Constant(~uint64_t{0})) ? p.a : p.Apply<arith::AndIOp>();
}

Value operator|(Operand a, Operand b) {
  const Pair p = Pair(a, b).WithConstantSecond();
  if (p.known()) return p.Constant(p.bits_a() | p.bits_b());
  return p.known_b == 0 ? p.a : p.Apply<arith::OrIOp>();
}

Value operator^(Operand a, Operand b) {
  const Pair p = Pair(a, b).WithConstantSecond();
  if (p.known()) return p.Constant(p.bits_a() ^ p.bits_b());
  return p.known_b == 0 ? p.a : p.Apply<arith::XOrIOp>();
}

Value operator<<(Operand a, Operand b) {
  const Pair p(a, b);
  if (p.known() && p.bits_b() < p.type.bits) return p.Constant(p.bits_a() << p.bits_b());
  return p.known_b == 0 ? p.a : p.Apply<arith::ShLIOp>();
}

Value operator>>(Operand a, Operand b) {
  const Pair p(a, b);
  if (p.known() && p.bits_b() < p.type.bits) {
    return p.Constant(p.is_signed() ? *p.known_a >> p.bits_b() : p.bits_a() >> p.bits_b());
  }
  if (p.known_b == 0) return p.a;
  return p.is_signed() ? p.Apply<arith::ShRSIOp>() : p.Apply<arith::ShRUIOp>();
}

Value operator-(Value a) { return a.type().is_float() ? Unary<arith::NegFOp>(a) : 0 - a; }
Value operator~(Value a) { return a ^ -1; }

using FloatIs = arith::CmpFPredicate;
using IntegerIs = arith::CmpIPredicate;

Value Equal(Operand a, Operand b) {
  return Compare({a, b}, FloatIs::OEQ, IntegerIs::eq, IntegerIs::eq);
}
Value NotEqual(Operand a, Operand b) {
  return Compare({a, b}, FloatIs::UNE, IntegerIs::ne, IntegerIs::ne);
}
Value operator<(Operand a, Operand b) {
  return Compare({a, b}, FloatIs::OLT, IntegerIs::slt, IntegerIs::ult);
}
Value operator<=(Operand a, Operand b) {
  return Compare({a, b}, FloatIs::OLE, IntegerIs::sle, IntegerIs::ule);
}
Value operator>(Operand a, Operand b) {
  return Compare({a, b}, FloatIs::OGT, IntegerIs::sgt, IntegerIs::ugt);
}
Value operator>=(Operand a, Operand b) {
  return Compare({a, b}, FloatIs::OGE, IntegerIs::sge, IntegerIs::uge);
}
Value IsNan(Value x) { return Compare({x, x}, FloatIs::UNO, IntegerIs::ne, IntegerIs::ne); }

Value Select(Value condition, Operand a, Operand b) {
  const Pair p(a, b);
  const int lanes = std::max(condition.lanes(), p.a.lanes());
  const Value on_true = Splat(p.a, lanes);
  const Value on_false = Splat(p.b, lanes);
  if (const std::optional<int64_t> known = IntegerOf(condition)) return *known ? on_true : on_false;
  if (on_true.IsSameAs(on_false)) return on_true;
  return StateOf(condition).Pure<arith::SelectOp>(
      on_true.type(), {condition, on_true, on_false}, {},
      [&](mlir::OpBuilder& builder, mlir::Location at) {
        return arith::SelectOp::create(builder, at, Impl(condition), Impl(on_true), Impl(on_false));
      });
}

Value Min(Operand a, Operand b) {
  const Pair p(a, b);
  if (p.type.is_float() || p.known()) return Select(p.a < p.b, p.a, p.b);
  return p.is_signed() ? p.Apply<arith::MinSIOp>() : p.Apply<arith::MinUIOp>();
}

Value Max(Operand a, Operand b) {
  const Pair p(a, b);
  if (p.type.is_float() || p.known()) return Select(p.a > p.b, p.a, p.b);
  return p.is_signed() ? p.Apply<arith::MaxSIOp>() : p.Apply<arith::MaxUIOp>();
}

Value Abs(Value x) {
  if (x.type().is_float()) return Unary<LLVM::FAbsOp>(x);
  return x.type().kind == Type::kSigned ? Max(x, -x) : x;
}

Value CopySign(Operand magnitude, Operand sign) {
  return Pair(magnitude, sign).Apply<LLVM::CopySignOp>();
}

Value Fma(Operand a, Operand b, Operand c) {
  const Value like = a.value() ? a.value() : b.value() ? b.value() : c.value();
  const Pair product(a.As(like), b);
  const Pair sum(product.a, c);
  return StateOf(like).Pure<LLVM::FMAOp>(sum.type,
                                         {sum.a, Splat(product.b, sum.type.lanes), sum.b});
}

Value Sqrt(Value x) { return Unary<LLVM::SqrtOp>(x); }
Value Floor(Value x) { return Unary<LLVM::FFloorOp>(x); }
Value Ceil(Value x) { return Unary<LLVM::FCeilOp>(x); }
Value Trunc(Value x) { return Unary<LLVM::FTruncOp>(x); }
Value RoundEven(Value x) { return Unary<LLVM::RoundEvenOp>(x); }
Value PopulationCount(Value x) { return Unary<LLVM::CtPopOp>(x); }

Value CountLeadingZeros(Value x) {
  return x.builder().Intrinsic("llvm.ctlz", x.type(), {x, x.builder().Bool(false)});
}

Value Convert(Value x, Type type) {
  const Type from = x.type();
  type = type.WithLanes(from.lanes);
  if (type == from) return x;
  if (type.kind == Type::kBool) return NotEqual(x, 0);
  const bool from_signed = from.kind == Type::kSigned;
  if (from.is_float() && type.is_float()) {
    return type.bits > from.bits ? Cast<arith::ExtFOp>(x, type) : Cast<arith::TruncFOp>(x, type);
  }
  if (from.is_float()) {
    return type.kind == Type::kSigned ? Cast<arith::FPToSIOp>(x, type)
                                      : Cast<arith::FPToUIOp>(x, type);
  }
  if (type.is_float())
    return from_signed ? Cast<arith::SIToFPOp>(x, type) : Cast<arith::UIToFPOp>(x, type);
  if (const std::optional<int64_t> known = IntegerOf(x)) return x.builder().Integer(type, *known);
  if (type.bits == from.bits) return ValueAccess::Retype(x, type);
  if (type.bits < from.bits) return Cast<arith::TruncIOp>(x, type);
  return from_signed ? Cast<arith::ExtSIOp>(x, type) : Cast<arith::ExtUIOp>(x, type);
}

Value Bitcast(Value x, Type type) { return Reinterpret(x, type.WithLanes(x.lanes())); }

Value Reinterpret(Value x, Type type) {
  HILO_CHECK(type.bits * type.lanes == x.type().bits * x.lanes(), "a bitcast keeps the width");
  if (Impl(x).getType() == StateOf(x).ToMlir(type)) return ValueAccess::Retype(x, type);
  return Cast<LLVM::BitcastOp>(x, type);
}

Value Splat(Value x, int lanes) {
  if (x.lanes() == lanes) return x;
  HILO_CHECK(x.lanes() == 1, x.lanes(), " lanes meet ", lanes);
  KernelBuilder& b = x.builder();
  const Type type = x.type().WithLanes(lanes);
  if (const std::optional<int64_t> known = IntegerOf(x)) return b.Integer(type, *known);
  if (const std::optional<double> known = KnownNumber(x)) return b.Float(type, *known);
  const Value undefined = b.state().Pure<LLVM::PoisonOp>(type, {});
  return Shuffle(InsertLane(undefined, 0, x), undefined, std::vector<int>(lanes, 0));
}

Value ExtractLane(Value vector, Operand lane) {
  if (!vector.type().is_vector()) return vector;
  const Type type = vector.type().scalar();
  if (const std::optional<int64_t> known = IntegerOf(vector))
    return vector.builder().Integer(type, *known);
  return StateOf(vector).Pure<LLVM::ExtractElementOp>(type, {vector, LaneIndex(vector, lane)});
}

Value InsertLane(Value vector, int lane, Value scalar) {
  if (!vector.type().is_vector()) return scalar;
  return StateOf(vector).Pure<LLVM::InsertElementOp>(vector.type(),
                                                     {vector, scalar, LaneIndex(vector, lane)});
}

Value Shuffle(Value a, Value b, std::span<const int> lanes) {
  const Pair p(a, b);
  const Type type = p.type.WithLanes(static_cast<int>(lanes.size()));
  if (lanes.size() == 1)
    return ExtractLane(lanes[0] < p.type.lanes ? p.a : p.b, lanes[0] % p.type.lanes);
  if (!p.type.is_vector()) {
    Value result = Splat(a, type.lanes);
    for (int i = 0; i < type.lanes; ++i) result = lanes[i] ? InsertLane(result, i, b) : result;
    return result;
  }
  return StateOf(a).Pure<LLVM::ShuffleVectorOp>(
      type, {p.a, p.b}, std::vector<int64_t>(lanes.begin(), lanes.end()),
      [&](mlir::OpBuilder& builder, mlir::Location at) {
        return LLVM::ShuffleVectorOp::create(builder, at, Impl(p.a), Impl(p.b),
                                             llvm::ArrayRef<int>(lanes.data(), lanes.size()));
      });
}

Value ExtractLanes(Value vector, int first, int count, int step) {
  if (!vector.type().is_vector()) return Splat(vector, count);
  if (count == vector.lanes() && step == 1) return vector;
  std::vector<int> lanes(count);
  for (int i = 0; i < count; ++i) lanes[i] = first + i * step;
  return Shuffle(vector, vector, lanes);
}

Value AnyLane(Value mask) {
  if (!mask.type().is_vector() || IntegerOf(mask)) return ExtractLane(mask, 0);
  if (mask.builder().target().is_gpu()) {
    Value any = ExtractLane(mask, 0);
    for (int lane = 1; lane < mask.lanes(); ++lane) any = any | ExtractLane(mask, lane);
    return any;
  }
  return Cast<LLVM::vector_reduce_or>(mask, Type::Bool());
}

}  // namespace hilo
