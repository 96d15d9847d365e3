#include "codegen/targets/half_conversions.h"

#include <cmath>
#include <cstdint>

#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Module.h"
#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/Target/TargetMachine.h"

namespace hilo {
namespace {

using llvm::Value;

constexpr int kHalfMantissaBits = 10;
constexpr int kHalfBias = 15;
constexpr int kHalfLeastExponent = -24;  // Of the smallest denormal.
constexpr uint64_t kHalfSign = 0x8000;
constexpr uint64_t kHalfInfinity = 0x7c00;
constexpr uint64_t kHalfLeastNormal = 0x0400;
constexpr uint64_t kHalfQuietBit = 0x0200;

// Converts between f16 and `wide`, which is f32 or f64, on integers of the wide type's size. The
// results are those of F16C: rounded to nearest even, with NaNs made quiet.
class ConversionWriter {
 public:
  ConversionWriter(llvm::Module& module, llvm::Type* wide)
      : module_(module),
        b_(module.getContext()),
        wide_(wide),
        word_(b_.getIntNTy(wide->getScalarSizeInBits())),
        mantissa_bits_(wide->getFPMantissaWidth() - 1),
        bias_(llvm::APFloat::semanticsMaxExponent(wide->getFltSemantics())) {}

  void DefineExtension(const char* name) {
    Value* const half = Begin(name, b_.getHalfTy(), wide_);
    Value* const bits = b_.CreateZExt(b_.CreateBitCast(half, b_.getInt16Ty()), word_);
    Value* const magnitude = b_.CreateAnd(bits, kHalfSign - 1);
    Value* const aligned = b_.CreateShl(magnitude, extra_bits());

    Value* const denormal = b_.CreateBitCast(
        b_.CreateFMul(b_.CreateSIToFP(magnitude, wide_), PowerOfTwo(kHalfLeastExponent)), word_);
    Value* const normal = b_.CreateAdd(aligned, BitsOfPowerOfTwo(-kHalfBias));
    Value* const nan = b_.CreateOr(b_.CreateOr(aligned, Infinity()), kHalfQuietBit << extra_bits());

    Value* result = IfBelow(magnitude, Word(kHalfInfinity + 1), Infinity(), nan);
    result = IfBelow(magnitude, Word(kHalfInfinity), normal, result);
    result = IfBelow(magnitude, Word(kHalfLeastNormal), denormal, result);
    Value* const sign = b_.CreateShl(b_.CreateAnd(bits, kHalfSign), sign_distance());
    b_.CreateRet(b_.CreateBitCast(b_.CreateOr(result, sign), wide_));
  }

  void DefineTruncation(const char* name) {
    Value* const bits = b_.CreateBitCast(Begin(name, wide_, b_.getHalfTy()), word_);
    Value* const magnitude = b_.CreateAnd(bits, (kHalfSign << sign_distance()) - 1);
    Value* const aligned = b_.CreateLShr(magnitude, extra_bits());

    // The last place of `anchor` is the smallest denormal, so an addition to it does the rounding.
    Value* const anchor = PowerOfTwo(kHalfLeastExponent + mantissa_bits_);
    Value* const sum = b_.CreateFAdd(b_.CreateBitCast(magnitude, wide_), anchor);
    Value* const denormal =
        b_.CreateSub(b_.CreateBitCast(sum, word_), b_.CreateBitCast(anchor, word_));
    // Adding just under half of the last place, and 1 more if that place is odd, rounds to even. A
    // carry moves into the exponent, up to that of infinity.
    Value* const rounding =
        b_.CreateAdd(Word((uint64_t{1} << (extra_bits() - 1)) - 1), b_.CreateAnd(aligned, 1));
    Value* const rebiased = b_.CreateSub(magnitude, BitsOfPowerOfTwo(-kHalfBias));
    Value* const normal = b_.CreateLShr(b_.CreateAdd(rebiased, rounding), extra_bits());
    Value* const nan =
        b_.CreateOr(b_.CreateAnd(aligned, kHalfQuietBit - 1), kHalfInfinity | kHalfQuietBit);

    Value* result = IfBelow(Infinity(), magnitude, nan, Word(kHalfInfinity));
    result = IfBelow(magnitude, BitsOfPowerOfTwo(kHalfBias + 1), normal, result);
    result = IfBelow(magnitude, BitsOfPowerOfTwo(1 - kHalfBias), denormal, result);
    Value* const sign = b_.CreateAnd(b_.CreateLShr(bits, sign_distance()), kHalfSign);
    Value* const half = b_.CreateTrunc(b_.CreateOr(result, sign), b_.getInt16Ty());
    b_.CreateRet(b_.CreateBitCast(half, b_.getHalfTy()));
  }

 private:
  // Starts a function, and gives its argument.
  Value* Begin(const char* name, llvm::Type* from, llvm::Type* to) {
    llvm::Function* const function =
        llvm::Function::Create(llvm::FunctionType::get(to, {from}, /*isVarArg=*/false),
                               llvm::GlobalValue::InternalLinkage, name, module_);
    function->addFnAttr(llvm::Attribute::NoUnwind);
    b_.SetInsertPoint(llvm::BasicBlock::Create(b_.getContext(), "", function));
    return function->getArg(0);
  }

  int extra_bits() const { return mantissa_bits_ - kHalfMantissaBits; }
  unsigned sign_distance() const { return word_->getBitWidth() - 16; }

  Value* Word(uint64_t value) const { return llvm::ConstantInt::get(word_, value); }
  Value* PowerOfTwo(int exponent) const {
    return llvm::ConstantFP::get(wide_, std::ldexp(1.0, exponent));
  }
  Value* BitsOfPowerOfTwo(int exponent) const {
    return Word(static_cast<uint64_t>(bias_ + exponent) << mantissa_bits_);
  }
  Value* Infinity() const { return BitsOfPowerOfTwo(bias_ + 1); }
  Value* IfBelow(Value* x, Value* bound, Value* then, Value* otherwise) {
    return b_.CreateSelect(b_.CreateICmpULT(x, bound), then, otherwise);
  }

  llvm::Module& module_;
  llvm::IRBuilder<> b_;
  llvm::Type* const wide_;
  llvm::IntegerType* const word_;
  const int mantissa_bits_;
  const int bias_;
};

// Whether an instruction takes or gives `scalar`, or a vector of it.
bool Uses(const llvm::Module& module, const llvm::Type* scalar) {
  const auto has_it = [&](const Value* value) {
    return value->getType()->getScalarType() == scalar;
  };
  for (const llvm::Function& function : module) {
    for (const llvm::Instruction& instruction : llvm::instructions(function)) {
      if (has_it(&instruction) || llvm::any_of(instruction.operand_values(), has_it)) return true;
    }
  }
  return false;
}

}  // namespace

void DefineHalfConversions(llvm::Module& module, const llvm::TargetMachine& machine) {
  llvm::LLVMContext& context = module.getContext();
  if (!machine.getTargetTriple().isX86() || !Uses(module, llvm::Type::getHalfTy(context))) return;
  if (!machine.getMCSubtargetInfo()->checkFeatures("+f16c")) {
    ConversionWriter f32(module, llvm::Type::getFloatTy(context));
    f32.DefineExtension("__extendhfsf2");
    f32.DefineTruncation("__truncsfhf2");
  }
  // F16C has no conversion from f64, which LLVM also uses for an fma. It extends by way of f32.
  ConversionWriter(module, llvm::Type::getDoubleTy(context)).DefineTruncation("__truncdfhf2");
}

}  // namespace hilo
