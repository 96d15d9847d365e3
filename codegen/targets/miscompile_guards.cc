// A number after "LLVM" is that of an issue or pull request of llvm/llvm-project.
#include "codegen/targets/miscompile_guards.h"

#include <string_view>
#include <utility>
#include <vector>

#include "llvm/ADT/SmallPtrSet.h"
#include "llvm/Analysis/ValueTracking.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/PatternMatch.h"
#include "llvm/Support/KnownBits.h"

namespace hilo {
namespace {

namespace pm = llvm::PatternMatch;
using llvm::Instruction;

// `value`, a scalar, with nothing known about it.
llvm::Value* Opaque(llvm::IRBuilder<>& b, llvm::Value* value) {
  llvm::Type* const type = value->getType();
  llvm::Type* const bits = b.getIntNTy(type->getScalarSizeInBits());
  llvm::Type* const word = type->getScalarSizeInBits() > 32 ? b.getInt64Ty() : b.getInt32Ty();
  const bool is_amd = b.GetInsertBlock()->getModule()->getTargetTriple().isAMDGCN();
  const char* const registers = is_amd ? "=v,0" : word == b.getInt64Ty() ? "=l,0" : "=r,0";
  auto* const signature = llvm::FunctionType::get(word, {word}, /*isVarArg=*/false);
  llvm::CallInst* const call =
      b.CreateCall(llvm::InlineAsm::get(signature, "", registers, /*hasSideEffects=*/false),
                   {b.CreateZExt(b.CreateBitCast(value, bits), word)});
  call->setDoesNotAccessMemory();
  call->setDoesNotThrow();
  return b.CreateBitCast(b.CreateTrunc(call, bits), type);
}

void HideOperand(Instruction& instruction, unsigned operand) {
  llvm::IRBuilder<> b(&instruction);
  instruction.setOperand(operand, Opaque(b, instruction.getOperand(operand)));
}

void HideResult(Instruction& instruction) {
  const llvm::SmallVector<llvm::Use*> uses(llvm::make_pointer_range(instruction.uses()));
  llvm::IRBuilder<> b(instruction.getNextNode());
  llvm::Value* const hidden = Opaque(b, &instruction);
  for (llvm::Use* use : uses) use->set(hidden);
}

// AMD.

// f16(a * b) becomes a mixed FMA that adds +0, so -1 * 0 gives +0 (LLVM 214544). So does
// f32(a) * b (LLVM 180210). Turning off the feature fma-mix-insts would not do: from gfx10 on, that
// also turns off the feature which names the generation.
void GuardMixedFma(Instruction& instruction) {
  if (llvm::isa<llvm::FPTruncInst>(instruction) && instruction.getType()->isHalfTy()) {
    HideOperand(instruction, 0);
  } else if (llvm::isa<llvm::FPExtInst>(instruction) &&
             instruction.getOperand(0)->getType()->isHalfTy()) {
    HideResult(instruction);
  }
}

// +0 - x becomes a negation inside its user, so that (0 - 0) * 1 gives -0. The back end also makes
// such a difference of x * -2 + 0.
void GuardDifferenceFromZero(Instruction& instruction) {
  if (pm::match(&instruction, pm::m_FSub(pm::m_PosZeroFP(), pm::m_Value()))) {
    HideOperand(instruction, 0);
  } else if (pm::match(&instruction, pm::m_FAdd(pm::m_FMul(pm::m_Value(), pm::m_SpecificFP(-2)),
                                                pm::m_PosZeroFP()))) {
    HideOperand(instruction, 1);
  }
}

// (x < c || x > c) ? y : c gives x in place of c, though x may be a NaN (LLVM 213029).
void GuardSelectOfConstant(Instruction& instruction) {
  const auto* compare = llvm::dyn_cast<llvm::FCmpInst>(&instruction);
  if (compare != nullptr &&
      (compare->getPredicate() == llvm::CmpInst::FCMP_ONE ||
       compare->getPredicate() == llvm::CmpInst::FCMP_UEQ) &&
      pm::match(compare->getOperand(1), pm::m_FiniteNonZero())) {
    HideOperand(instruction, 1);
  }
}

// Operands that are known to fit 24 bits are divided as floats, so 0xe3170d / 0xc32 gives 4767
// (LLVM 196418, 201186, 202753). Those that fit 32 bits are divided in 32, where -2^31 / -1
// overflows (LLVM 204469).
void GuardDivision(Instruction& instruction) {
  if (!instruction.isIntDivRem()) return;
  const unsigned width = instruction.getType()->getScalarSizeInBits();
  if (width <= 16) return;  // A float is exact enough.
  const auto* divisor = llvm::dyn_cast<llvm::ConstantInt>(instruction.getOperand(1));
  const bool needs_no_division = divisor && (width <= 32 || divisor->getValue().isPowerOf2());
  if (!needs_no_division) HideOperand(instruction, 0);
}

// A 64-bit product of 24-bit operands loses their masks when it joins a sum (LLVM 198729).
void GuardWideProduct(Instruction& instruction) {
  if (instruction.getOpcode() != Instruction::Mul || !instruction.getType()->isIntegerTy(64))
    return;
  const llvm::DataLayout& layout = instruction.getDataLayout();
  const auto fits = [&](const llvm::Value* operand) {
    return llvm::ComputeMaxSignificantBits(operand, layout) <= 25;  // With a sign bit.
  };
  if (llvm::all_of(instruction.operand_values(), fits)) HideResult(instruction);
}

// A signed shift by whole bytes is taken for a choice of bytes. Bytes that should be copies of the
// sign then come from the operand (LLVM 198708), or the sign spreads past 16 bits (LLVM 198491).
// The back end makes such a shift of an s8 that widens to s16, too.
void GuardSignBytes(Instruction& instruction) {
  uint64_t amount = 0;
  const bool shifts_bytes =
      pm::match(&instruction, pm::m_AShr(pm::m_Value(), pm::m_ConstantInt(amount))) &&
      amount % 8 == 0;
  const bool widens_byte = llvm::isa<llvm::SExtInst>(instruction) &&
                           instruction.getType()->isIntegerTy(16) &&
                           instruction.getOperand(0)->getType()->isIntegerTy(8);
  if (shifts_bytes || widens_byte) HideResult(instruction);
}

// A tree of and, or and xor becomes one v_bitop3. Its truth table is wrong where the tree reaches
// one of its own nodes twice, as t = a & b is in (t ^ c) & t (LLVM 198373, 198556).
void GuardSharedLogic(Instruction& root) {
  constexpr int kDepth = 6;  // Deeper than a tree of three inputs that is not redundant.
  if (!root.isBitwiseLogicOp() || root.getType()->isIntegerTy(1)) return;
  llvm::SmallPtrSet<Instruction*, 8> reached;
  llvm::SmallVector<std::pair<Instruction*, int>> pending = {{&root, 0}};
  while (!pending.empty()) {
    const auto [node, depth] = pending.pop_back_val();
    for (unsigned i = 0; i < 2 && depth < kDepth; ++i) {
      auto* operand = llvm::dyn_cast<Instruction>(node->getOperand(i));
      if (operand == nullptr || !operand->isBitwiseLogicOp()) continue;
      if (reached.insert(operand).second) {
        pending.emplace_back(operand, depth + 1);
      } else {
        HideResult(*operand);
      }
    }
  }
}

// NVIDIA.

// s64(x << 31) becomes a wide product with -2^31, which has the wrong sign (LLVM 200924).
void GuardShiftIntoSign(Instruction& instruction) {
  const unsigned top = instruction.getType()->getScalarSizeInBits() - 1;
  if (pm::match(&instruction, pm::m_NSWShl(pm::m_Value(), pm::m_SpecificInt(top)))) {
    instruction.setHasNoSignedWrap(false);
  }
}

// ptxas before 13.3 negates an s16 in 32 bits and does not wrap the result, so that -(-32768)
// widens to +32768 (LLVM 160482). Here the wrap is an instruction of its own.
void GuardShortNegation(Instruction& instruction) {
  if (!instruction.getType()->isIntegerTy(16)) return;
  llvm::Value* x = nullptr;
  const bool negates = pm::match(&instruction, pm::m_Neg(pm::m_Value(x)));
  if (!negates && !pm::match(&instruction, pm::m_Intrinsic<llvm::Intrinsic::abs>(pm::m_Value(x)))) {
    return;
  }
  llvm::IRBuilder<> b(&instruction);
  llvm::Value* const wide = Opaque(b, b.CreateSExt(x, b.getInt32Ty()));
  llvm::Value* const result =
      negates ? b.CreateNeg(wide)
              : b.CreateBinaryIntrinsic(llvm::Intrinsic::abs, wide, b.getFalse());
  instruction.replaceAllUsesWith(b.CreateTrunc(Opaque(b, result), instruction.getType()));
}

struct Guard {
  Platform vendor;
  void (*apply)(Instruction& instruction);
  std::string_view arch;  // Empty for all of the vendor's.
};

constexpr Guard kGuards[] = {
    {Platform::kRocm, GuardMixedFma},
    {Platform::kRocm, GuardDifferenceFromZero},
    {Platform::kRocm, GuardSelectOfConstant},
    {Platform::kRocm, GuardWideProduct},
    {Platform::kRocm, GuardDivision},
    {Platform::kRocm, GuardSignBytes},
    {Platform::kRocm, GuardSharedLogic, "gfx950"},
    {Platform::kCuda, GuardShiftIntoSign},
    {Platform::kCuda, GuardShortNegation},
};

}  // namespace

void GuardAgainstMiscompiles(llvm::Module& module, const Target& target) {
  std::vector<Instruction*> scalars;
  for (llvm::Function& function : module) {
    for (Instruction& instruction : llvm::instructions(function)) {
      const llvm::Type* type = instruction.getType();
      if (type->isIntegerTy() || type->isFloatingPointTy()) scalars.push_back(&instruction);
    }
  }
  for (const Guard& guard : kGuards) {
    if (guard.vendor != HardwareOf(target.platform)) continue;
    if (!guard.arch.empty() && guard.arch != target.arch) continue;
    for (Instruction* instruction : scalars) guard.apply(*instruction);
  }
}

}  // namespace hilo
