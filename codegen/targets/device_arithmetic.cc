#include "codegen/targets/device_arithmetic.h"

#include <cctype>
#include <string>
#include <string_view>

#include "ir/status.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Module.h"

namespace hilo {
namespace {

namespace intrinsic = llvm::Intrinsic;
using llvm::Value;

// The call that is being replaced, and a builder just before it.
struct Call {
  llvm::CallInst& call;
  llvm::IRBuilder<>& b;

  Value* operator[](unsigned i) const { return call.getArgOperand(i); }
  llvm::Type* type() const { return call.getType(); }
  Value* Real(double x) const { return llvm::ConstantFP::get((*this)[0]->getType(), x); }
  Value* Apply(intrinsic::ID id, Value* x) const { return b.CreateUnaryIntrinsic(id, x); }
};

Value* Saturate(llvm::IRBuilder<>& b, Value* x, llvm::Type* type, bool is_signed) {
  return b.CreateIntrinsic(is_signed ? intrinsic::fptosi_sat : intrinsic::fptoui_sat,
                           {type, x->getType()}, {x});
}

template <intrinsic::ID kId>
Value* Generic(Call c) {
  return c.b.CreateIntrinsic(kId, {c.type()}, llvm::SmallVector<Value*>(c.call.args()));
}

template <llvm::Instruction::BinaryOps kOperation>
Value* Binary(Call c) {
  return c.b.CreateBinOp(kOperation, c[0], c[1]);
}

template <intrinsic::ID kRounding>
Value* ToInteger(Call c) {
  return Saturate(c.b, c.Apply(kRounding, c[0]), c.type(), /*is_signed=*/true);
}

Value* Reciprocal(Call c) { return c.b.CreateFDiv(c.Real(1), c[0]); }

Value* ReciprocalSqrt(Call c) { return c.b.CreateFDiv(c.Real(1), c.Apply(intrinsic::sqrt, c[0])); }

Value* ClampToUnit(Call c) {
  return c.b.CreateMinNum(c.b.CreateMaxNum(c[0], c.Real(0)), c.Real(1));
}

enum class RoundingDirection : uint8_t { kZero, kMinusInfinity, kPlusInfinity };

// x * y + z on f32. The product is exact in f64, and Knuth's two-sum gives the error of the sum,
// so it is known on which side of the nearest f32 the exact result lies.
Value* DirectedFma(llvm::IRBuilder<>& b, Value* x, Value* y, Value* z,
                   RoundingDirection direction) {
  const auto wide = [&](Value* value) { return b.CreateFPExt(value, b.getDoubleTy()); };
  Value* const product = b.CreateFMul(wide(x), wide(y));
  Value* const addend = wide(z);
  Value* const sum = b.CreateFAdd(product, addend);
  Value* const part = b.CreateFSub(sum, product);
  Value* const left = b.CreateFSub(product, b.CreateFSub(sum, part));
  Value* const error = b.CreateFAdd(left, b.CreateFSub(addend, part));
  Value* const nearest = b.CreateFPTrunc(sum, b.getFloatTy());
  Value* const rest = b.CreateFAdd(b.CreateFSub(sum, wide(nearest)), error);

  Value* const bits = b.CreateBitCast(nearest, b.getInt32Ty());
  Value* const negative = b.CreateIsNeg(bits);
  Value* const up = direction == RoundingDirection::kZero
                        ? negative
                        : b.getInt1(direction == RoundingDirection::kPlusInfinity);
  Value* const zero = llvm::ConstantFP::get(b.getDoubleTy(), 0);
  Value* const above = b.CreateFCmpOGT(rest, zero);
  Value* const moves = b.CreateSelect(up, above, b.CreateFCmpOLT(rest, zero));
  Value* const step = b.CreateSelect(b.CreateXor(up, negative), b.getInt32(1), b.getInt32(-1));
  return b.CreateBitCast(b.CreateAdd(bits, b.CreateSelect(moves, step, b.getInt32(0))),
                         b.getFloatTy());
}

template <RoundingDirection kDirection>
Value* Fma(Call c) {
  return DirectedFma(c.b, c[0], c[1], c[2], kDirection);
}

Value* AddTowardZero(Call c) {
  return DirectedFma(c.b, c[0], c.Real(1), c[1], RoundingDirection::kZero);
}

Value* MultiplyTowardZero(Call c) {
  return DirectedFma(c.b, c[0], c[1], c.Real(-0.0), RoundingDirection::kZero);
}

template <int kShift>
Value* WordOfDouble(Call c) {
  return c.b.CreateTrunc(c.b.CreateLShr(c.b.CreateBitCast(c[0], c.b.getInt64Ty()), kShift),
                         c.type());
}

// Argument i at twice its width, and with argument i + 1 as the upper half.
Value* Widen(Call c, unsigned i) {
  return c.b.CreateZExt(c[i], c[i]->getType()->getExtendedType());
}
Value* Join(Call c, unsigned i) {
  Value* const high = c.b.CreateShl(Widen(c, i + 1), c[i]->getType()->getIntegerBitWidth());
  return c.b.CreateOr(Widen(c, i), high);
}

// The result as a pair of halves, the lower first.
Value* Split(Call c, Value* wide) {
  llvm::Type* const half = c[0]->getType();
  Value* const low =
      c.b.CreateInsertValue(llvm::PoisonValue::get(c.type()), c.b.CreateTrunc(wide, half), 0);
  return c.b.CreateInsertValue(
      low, c.b.CreateTrunc(c.b.CreateLShr(wide, half->getIntegerBitWidth()), half), 1);
}

Value* WideProduct(Call c) {
  Value* const left = Widen(c, 0);
  return c.b.CreateMul(left, Widen(c, 1));
}

Value* WideMultiplyAdd(Call c) {
  Value* const product = WideProduct(c);
  return Split(c, c.b.CreateAdd(product, Widen(c, 2)));
}

template <llvm::Instruction::BinaryOps kOperation>
Value* WideBinary(Call c) {
  Value* const left = Join(c, 0);
  return Split(c, c.b.CreateBinOp(kOperation, left, Join(c, 2)));
}

Value* IsFinite(Call c) { return c.b.createIsFPClass(c[0], llvm::fcFinite); }

Value* Frexp(Call c, unsigned part) {
  return c.b.CreateExtractValue(
      c.b.CreateIntrinsic(intrinsic::frexp, {c[0]->getType(), c.b.getInt32Ty()}, {c[0]}), part);
}

Value* Exponent(Call c) {
  Value* const exponent = Frexp(c, 1);
  return c.b.CreateSelect(IsFinite(c), exponent, c.b.getInt32(0));
}

// x - floor(x), kept below 1.
Value* Fraction(Call c) {
  llvm::APFloat limit(c.type()->getFltSemantics(), 1);
  limit.next(/*nextDown=*/true);
  Value* const below_one = llvm::ConstantFP::get(c.type(), limit);
  Value* const fraction = c.b.CreateFSub(c[0], c.Apply(intrinsic::floor, c[0]));
  return c.b.CreateSelect(c.b.CreateFCmpOGT(fraction, below_one), below_one, fraction);
}

// The first 1280 bits after the point.
constexpr uint64_t kTwoOverPi[] = {
    0xa2f9836e4e441529, 0xfc2757d1f534ddc0, 0xdb6295993c439041, 0xfe5163abdebbc561,
    0xb7246e3a424dd2e0, 0x06492eea09d1921c, 0xfe1deb1cb129a73e, 0xe88235f52ebb4484,
    0xe99c7026b45f7e41, 0x3991d639835339f4, 0x9c845f8bbdf9283b, 0x1ff897ffde05980f,
    0xef2f118b5a0a6d1f, 0x6d367ecf27cb09b7, 0x4f463f669e5fea2d, 0x7527bac7ebe5f17b,
    0x3d0739f78a5292ea, 0x6bfb5fb11f8d5d08, 0x56033046fc7b6bab, 0xf0cfbc209af4361d};

// The 53 bits of 2/pi that are the c[1]-th piece of those that matter in reducing the angle c[0].
Value* PieceOfTwoOverPi(Call c) {
  llvm::IRBuilder<>& b = c.b;
  llvm::Type* const i64 = b.getInt64Ty();
  llvm::Constant* const words = llvm::ConstantDataArray::get(b.getContext(), kTwoOverPi);
  llvm::GlobalVariable* const table =
      c.call.getModule()->getOrInsertGlobal("two_over_pi", words->getType());
  table->setInitializer(words);
  table->setLinkage(llvm::GlobalValue::InternalLinkage);

  Value* const exponent = b.CreateTrunc(
      b.CreateAnd(b.CreateLShr(b.CreateBitCast(c[0], i64), 52), 0x7ff), c[1]->getType());
  Value* const skipped = b.CreateBinaryIntrinsic(intrinsic::usub_sat, exponent, b.getInt32(1077));
  Value* const shift = b.CreateAdd(skipped, b.CreateMul(b.CreateAnd(c[1], 3), b.getInt32(53)));
  Value* const word = b.CreateGEP(i64, table, b.CreateLShr(shift, 6));
  Value* const window = b.CreateIntrinsic(
      intrinsic::fshl, {i64},
      {b.CreateLoad(i64, word), b.CreateLoad(i64, b.CreateConstGEP1_32(i64, word, 1)),
       b.CreateZExt(shift, i64)});
  Value* const piece = b.CreateUIToFP(b.CreateLShr(window, 11), c.type());
  // For a huge angle the pieces are scaled up by 2^128, so that they do not underflow.
  Value* const scale = b.CreateSelect(b.CreateICmpUGE(exponent, b.getInt32(1968)),
                                      b.getInt32(128 - 53), b.getInt32(-53));
  return b.CreateLdexp(piece, b.CreateSub(scale, shift));
}

// To 10 bits of mantissa, with ties away from zero.
Value* RoundToTf32(Call c) {
  Value* const bits = c.b.CreateBitCast(c[0], c.type());
  Value* const rounded =
      c.b.CreateSelect(IsFinite(c), c.b.CreateAdd(bits, c.b.getInt32(0x1000)), bits);
  return c.b.CreateAnd(rounded, 0xffffe000);
}

struct Model {
  // An intrinsic's name, or the opcodes of a piece of inline PTX but for its moves. It also stands
  // for all names that go on with a dot: the forms for each type, and those that flush denormals.
  std::string_view name;
  Value* (*emit)(Call);
};

constexpr Model kModels[] = {
    {"llvm.nvvm.add.rn", Binary<llvm::Instruction::FAdd>},
    {"llvm.nvvm.mul.rn", Binary<llvm::Instruction::FMul>},
    {"llvm.nvvm.div.rn", Binary<llvm::Instruction::FDiv>},
    {"llvm.nvvm.div.approx", Binary<llvm::Instruction::FDiv>},
    {"llvm.nvvm.add.rz.f", AddTowardZero},
    {"llvm.nvvm.mul.rz.f", MultiplyTowardZero},
    {"llvm.nvvm.fma.rn", Generic<intrinsic::fma>},
    {"llvm.nvvm.fma.rz.f", Fma<RoundingDirection::kZero>},
    {"llvm.nvvm.fma.rm.f", Fma<RoundingDirection::kMinusInfinity>},
    {"llvm.nvvm.fma.rp.f", Fma<RoundingDirection::kPlusInfinity>},
    {"llvm.nvvm.fabs", Generic<intrinsic::fabs>},
    {"llvm.nvvm.fmin", Generic<intrinsic::minnum>},
    {"llvm.nvvm.fmax", Generic<intrinsic::maxnum>},
    {"llvm.nvvm.floor", Generic<intrinsic::floor>},
    {"llvm.nvvm.ceil", Generic<intrinsic::ceil>},
    {"llvm.nvvm.trunc", Generic<intrinsic::trunc>},
    {"llvm.nvvm.round", Generic<intrinsic::roundeven>},
    {"llvm.nvvm.sqrt.rn", Generic<intrinsic::sqrt>},
    {"llvm.nvvm.sqrt.approx", Generic<intrinsic::sqrt>},
    {"llvm.nvvm.ex2.approx", Generic<intrinsic::exp2>},
    {"llvm.nvvm.lg2.approx", Generic<intrinsic::log2>},
    {"llvm.nvvm.rcp.rn", Reciprocal},
    {"llvm.nvvm.rcp.approx", Reciprocal},
    {"llvm.nvvm.rsqrt.approx", ReciprocalSqrt},
    {"llvm.nvvm.saturate", ClampToUnit},
    {"llvm.nvvm.f2i.rn", ToInteger<intrinsic::roundeven>},
    {"llvm.nvvm.d2i.rn", ToInteger<intrinsic::roundeven>},
    {"llvm.nvvm.f2i.rz", ToInteger<intrinsic::trunc>},
    {"llvm.nvvm.d2i.rz", ToInteger<intrinsic::trunc>},
    {"llvm.nvvm.d2ll.rz", ToInteger<intrinsic::trunc>},
    {"llvm.nvvm.f2tf32.rna", RoundToTf32},
    {"llvm.nvvm.d2i.lo", WordOfDouble<0>},
    {"llvm.nvvm.d2i.hi", WordOfDouble<32>},
    {"llvm.nvvm.lohi.i2d", [](Call c) { return c.b.CreateBitCast(Join(c, 0), c.type()); }},

    {"rcp.approx", Reciprocal},
    {"rsqrt.approx", ReciprocalSqrt},
    {"sub.rn", Binary<llvm::Instruction::FSub>},
    {"setp.equ.f64 selp.f64",
     [](Call c) { return c.b.CreateSelect(c.b.CreateFCmpUEQ(c[0], c[1]), c[2], c[3]); }},
    {"add.cc.u32 addc.cc.u32 addc.cc.u32 addc.u32", WideBinary<llvm::Instruction::Add>},
    {"sub.cc.u32 subc.cc.u32 subc.cc.u32 subc.u32", WideBinary<llvm::Instruction::Sub>},
    {"mad.lo.cc.u32 madc.hi.u32", WideMultiplyAdd},
    {"mad.lo.cc.u32 madc.hi.cc.u32 madc.hi.u32 mad.lo.cc.u32 madc.hi.cc.u32 madc.hi.u32 "
     "mad.lo.cc.u32 madc.lo.cc.u32 addc.u32",
     WideMultiplyAdd},
    {"mul.lo.u32 mul.hi.u32 mad.lo.cc.u32 madc.hi.u32 mad.lo.cc.u32 madc.hi.cc.u32 madc.hi.u32 "
     "mad.lo.cc.u32 addc.u32",
     [](Call c) { return Split(c, WideProduct(c)); }},

    {"llvm.amdgcn.rcp", Reciprocal},
    {"llvm.amdgcn.rsq", ReciprocalSqrt},
    {"llvm.amdgcn.sqrt", Generic<intrinsic::sqrt>},
    {"llvm.amdgcn.exp2", Generic<intrinsic::exp2>},
    {"llvm.amdgcn.log", Generic<intrinsic::log2>},
    {"llvm.amdgcn.fract", Fraction},
    {"llvm.amdgcn.frexp.mant", [](Call c) { return Frexp(c, 0); }},
    {"llvm.amdgcn.frexp.exp.i32", Exponent},
    {"llvm.amdgcn.trig.preop.f64", PieceOfTwoOverPi},
};

std::string OpcodesOf(llvm::StringRef assembly) {
  llvm::SmallVector<llvm::StringRef> statements;
  assembly.split(statements, ';');
  std::vector<std::string> opcodes;
  for (llvm::StringRef statement : statements) {
    const llvm::StringRef opcode =
        statement.ltrim("{} \t\n").take_until([](char c) { return std::isspace(c) != 0; });
    if (!opcode.empty() && opcode != ".reg" && opcode != "mov.b64") opcodes.push_back(opcode.str());
  }
  return StrJoin(opcodes, " ");
}

// Empty if the host understands `call` as it is.
std::string DeviceOperationOf(const llvm::CallInst& call) {
  if (const auto* assembly = llvm::dyn_cast<llvm::InlineAsm>(call.getCalledOperand())) {
    return OpcodesOf(assembly->getAsmString());
  }
  const llvm::Function* callee = call.getCalledFunction();
  return callee != nullptr && callee->isTargetIntrinsic() ? callee->getName().str() : "";
}

const Model* FindModel(std::string_view name) {
  for (const Model& model : kModels) {
    if (!name.starts_with(model.name)) continue;
    const std::string_view rest = name.substr(model.name.size());
    if (rest.empty() || (rest[0] == '.' && rest.find(' ') == rest.npos)) return &model;
  }
  return nullptr;
}

void Replace(llvm::Instruction& instruction, Value* replacement) {
  instruction.replaceAllUsesWith(replacement);
  instruction.eraseFromParent();
}

Value* ClampedShift(llvm::IRBuilder<>& b, llvm::Instruction& shift) {
  llvm::Type* const type = shift.getType();
  Value* const x = shift.getOperand(0);
  Value* const amount = shift.getOperand(1);
  Value* const last = llvm::ConstantInt::get(type, type->getScalarSizeInBits() - 1);
  Value* const all_out =
      shift.isArithmeticShift() ? b.CreateAShr(x, last) : llvm::Constant::getNullValue(type);
  Value* const shifted =
      b.CreateBinOp(llvm::cast<llvm::BinaryOperator>(shift).getOpcode(), x, amount);
  return b.CreateSelect(b.CreateICmpUGT(amount, last), all_out, shifted);
}

// A truncation to bfloat and the cast of it to an integer, for which the host would call a function
// that old runtimes lack. Any NaN becomes NVIDIA's, which has lost its sign.
void ModelTruncationToBF16(llvm::Instruction& cast, llvm::FPTruncInst& truncation) {
  llvm::IRBuilder<> b(&cast);
  Value* const x = truncation.getOperand(0);
  Value* const bits = b.CreateBitCast(x, b.getInt32Ty());
  Value* const is_odd = b.CreateAnd(b.CreateLShr(bits, 16), 1);
  Value* const code = b.CreateLShr(b.CreateAdd(b.CreateAdd(bits, is_odd), b.getInt32(0x7fff)), 16);
  Value* const is_nan = b.CreateFCmpUNO(x, x);
  Replace(cast, b.CreateTrunc(b.CreateSelect(is_nan, b.getInt32(0x7fff), code), cast.getType()));
  truncation.eraseFromParent();
}

}  // namespace

absl::Status ModelDeviceArithmetic(llvm::Function& function) {
  for (llvm::Instruction& instruction : llvm::make_early_inc_range(llvm::instructions(function))) {
    if (llvm::isa<llvm::BitCastInst>(instruction) &&
        instruction.getOperand(0)->getType()->isBFloatTy()) {
      ModelTruncationToBF16(instruction, *llvm::cast<llvm::FPTruncInst>(instruction.getOperand(0)));
      continue;
    }
    auto* call = llvm::dyn_cast<llvm::CallInst>(&instruction);
    if (call == nullptr) continue;
    const std::string name = DeviceOperationOf(*call);
    if (name.empty()) continue;
    const Model* model = FindModel(name);
    if (model == nullptr) return Unimplemented("the simulator has no model of '", name, "'");
    llvm::IRBuilder<> b(call);
    Replace(*call, model->emit({*call, b}));
  }
  return absl::OkStatus();
}

void ModelPtxIntegerRules(llvm::Function& function) {
  for (llvm::Instruction& instruction : llvm::make_early_inc_range(llvm::instructions(function))) {
    llvm::IRBuilder<> b(&instruction);
    if (instruction.isShift() && !llvm::isa<llvm::Constant>(instruction.getOperand(1))) {
      Replace(instruction, ClampedShift(b, instruction));
    } else if (llvm::isa<llvm::FPToSIInst, llvm::FPToUIInst>(instruction)) {
      Replace(instruction, Saturate(b, instruction.getOperand(0), instruction.getType(),
                                    llvm::isa<llvm::FPToSIInst>(instruction)));
    }
  }
}

}  // namespace hilo
