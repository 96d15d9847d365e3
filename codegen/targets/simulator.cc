#include "codegen/targets/simulator.h"

#include <cstddef>
#include <optional>
#include <vector>

#include "absl/strings/str_split.h"
#include "codegen/backend.h"
#include "codegen/targets/device_arithmetic.h"
#include "codegen/targets/gpu_backend.h"
#include "codegen/targets/half_conversions.h"
#include "codegen/targets/link.h"
#include "codegen/targets/resumable.h"
#include "ir/status.h"
#include "llvm/Analysis/ValueTracking.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicsAMDGPU.h"
#include "llvm/IR/IntrinsicsNVPTX.h"
#include "llvm/IR/ReplaceConstant.h"
#include "runtime/gpu/sim/abi.h"

namespace hilo {
namespace {

using sim::Thread;

// Both vendors number them so. The host treats every address space as the same 64-bit memory.
constexpr unsigned kGlobalSpace = 1;
constexpr unsigned kSharedSpace = 3;

struct FrameHeader {
  uint32_t pause;
  Thread* thread;
};

std::vector<llvm::Instruction*> InstructionsOf(llvm::Function& function) {
  std::vector<llvm::Instruction*> all;
  for (llvm::Instruction& instruction : llvm::instructions(function)) all.push_back(&instruction);
  return all;
}

struct Access {
  unsigned pointer_operand;
  llvm::Type* type;
  llvm::Align alignment;
  uint32_t kind;
};

std::optional<Access> AccessOf(llvm::Instruction& instruction) {
  if (auto* load = llvm::dyn_cast<llvm::LoadInst>(&instruction)) {
    return Access{0, load->getType(), load->getAlign(), sim::kLoad};
  }
  if (auto* store = llvm::dyn_cast<llvm::StoreInst>(&instruction)) {
    return Access{1, store->getValueOperand()->getType(), store->getAlign(), sim::kStore};
  }
  if (auto* update = llvm::dyn_cast<llvm::AtomicRMWInst>(&instruction)) {
    return Access{0, update->getType(), update->getAlign(), sim::kAtomic};
  }
  if (auto* swap = llvm::dyn_cast<llvm::AtomicCmpXchgInst>(&instruction)) {
    return Access{0, swap->getNewValOperand()->getType(), swap->getAlign(), sim::kAtomic};
  }
  return std::nullopt;
}

// The memory that `pointer` may reach, or none if that is only the stack and constant tables.
std::optional<uint32_t> SpaceOf(const llvm::Value* pointer) {
  const unsigned space = pointer->getType()->getPointerAddressSpace();
  if (space == kSharedSpace) return sim::kShared;
  llvm::SmallVector<const llvm::Value*> objects;
  llvm::getUnderlyingObjects(pointer, objects, nullptr, /*MaxLookup=*/0);
  const auto is_private = [](const llvm::Value* object) {
    const auto* table = llvm::dyn_cast<llvm::GlobalVariable>(object);
    return llvm::isa<llvm::AllocaInst>(object) || (table != nullptr && table->isConstant());
  };
  if (llvm::all_of(objects, is_private)) return std::nullopt;
  return space == kGlobalSpace && llvm::none_of(objects, is_private) ? sim::kGlobal : sim::kGeneric;
}

// Makes of one kernel the functions and the description that the driver looks for.
class KernelRetargeter {
 public:
  explicit KernelRetargeter(llvm::Function& kernel)
      : kernel_(kernel), module_(*kernel.getParent()), b_(kernel.getContext()) {}

  absl::Status Run() {
    body_ = MakeFunction(b_.getVoidTy(), ".resume");
    entry_ = llvm::BasicBlock::Create(b_.getContext(), "", body_);
    body_->splice(body_->end(), &kernel_);
    const std::vector<llvm::Instruction*> instructions = InstructionsOf(*body_);
    MakeEntryBlock(instructions);
    for (llvm::Instruction* instruction : instructions) {
      b_.SetInsertPoint(instruction);
      HILO_RETURN_IF_ERROR(CheckAccess(*instruction));
    }
    PlaceSharedMemory();
    for (llvm::Instruction* instruction : instructions) {
      auto* call = llvm::dyn_cast<llvm::CallInst>(instruction);
      if (call == nullptr) continue;
      b_.SetInsertPoint(call);
      if (const std::optional<llvm::Value*> model = ModelThreadIntrinsic(*call)) {
        if (*model != nullptr) call->replaceAllUsesWith(*model);
        call->eraseFromParent();
      }
    }
    Export(MakeStart());
    kernel_.eraseFromParent();
    return absl::OkStatus();
  }

 private:
  llvm::Function* MakeFunction(llvm::Type* result, const char* suffix) {
    return llvm::Function::Create(llvm::FunctionType::get(result, {b_.getPtrTy()}, false),
                                  llvm::GlobalValue::InternalLinkage, kernel_.getName() + suffix,
                                  module_);
  }

  llvm::Value* Field(llvm::Value* object, size_t offset) {
    return b_.CreatePtrAdd(object, b_.getInt64(offset));
  }
  llvm::Value* Get(llvm::Type* type, size_t offset) {
    return b_.CreateLoad(type, Field(thread_, offset));
  }
  llvm::Value* Get32(size_t offset) { return Get(b_.getInt32Ty(), offset); }
  void Set(size_t offset, llvm::Value* value) { b_.CreateStore(value, Field(thread_, offset)); }

  void MakeEntryBlock(std::span<llvm::Instruction* const> instructions) {
    b_.SetInsertPoint(entry_);
    thread_ = b_.CreateLoad(b_.getPtrTy(), Field(body_->getArg(0), offsetof(FrameHeader, thread)));
    llvm::Instruction* const jump = b_.CreateBr(entry_->getNextNode());
    b_.SetInsertPoint(jump);
    llvm::Value* const arguments = Get(b_.getPtrTy(), offsetof(Thread, arguments));
    for (llvm::Argument& argument : kernel_.args()) {
      if (argument.use_empty()) continue;
      argument.replaceAllUsesWith(b_.CreateLoad(
          argument.getType(), Field(arguments, sizeof(uint64_t) * argument.getArgNo())));
    }
    for (llvm::Instruction* instruction : instructions) {
      if (llvm::isa<llvm::AllocaInst>(instruction)) instruction->moveBefore(jump->getIterator());
    }
  }

  void PlaceSharedMemory() {
    llvm::DenseMap<llvm::GlobalVariable*, llvm::Value*> places;
    b_.SetInsertPoint(entry_->getTerminator());
    for (llvm::Instruction* instruction : InstructionsOf(*body_)) {
      for (llvm::Use& operand : instruction->operands()) {
        auto* array = llvm::dyn_cast<llvm::GlobalVariable>(operand.get());
        if (array == nullptr || array->getAddressSpace() != kSharedSpace) continue;
        llvm::Value*& place = places[array];
        if (place == nullptr) {
          shared_bytes_ = llvm::alignTo(shared_bytes_, array->getAlign().valueOrOne());
          place = Field(Get(array->getType(), offsetof(Thread, shared)), shared_bytes_);
          shared_bytes_ += module_.getDataLayout().getTypeAllocSize(array->getValueType());
        }
        operand.set(place);
      }
    }
  }

  // Sends an access to the address that the driver gives for it.
  absl::Status CheckAccess(llvm::Instruction& instruction) {
    const std::optional<Access> access = AccessOf(instruction);
    if (!access) {
      // Such as a memcpy, which the driver would not see.
      const auto* call = llvm::dyn_cast<llvm::CallInst>(&instruction);
      const auto is_device_memory = [](const llvm::Value* argument) {
        return argument->getType()->isPtrOrPtrVectorTy() &&
               (argument->getType()->isVectorTy() || SpaceOf(argument));
      };
      if (call == nullptr || llvm::none_of(call->args(), is_device_memory)) return absl::OkStatus();
      return Unimplemented("the simulator cannot follow the accesses of ",
                           call->getCalledOperand()->getName().str());
    }
    llvm::Value* const pointer = instruction.getOperand(access->pointer_operand);
    const std::optional<uint32_t> space = SpaceOf(pointer);
    if (!space) return absl::OkStatus();
    llvm::Type* const i32 = b_.getInt32Ty();
    llvm::FunctionType* const type = llvm::FunctionType::get(
        pointer->getType(), {b_.getPtrTy(), pointer->getType(), i32, i32, i32, i32}, false);
    const uint64_t bytes = module_.getDataLayout().getTypeStoreSize(access->type);
    instruction.setOperand(
        access->pointer_operand,
        b_.CreateCall(type, Get(b_.getPtrTy(), offsetof(Thread, access)),
                      {thread_, pointer, b_.getInt32(bytes), b_.getInt32(access->alignment.value()),
                       b_.getInt32(access->kind | *space), b_.getInt32(access_sites_++)}));
    return absl::OkStatus();
  }

  // Offers `value` and pauses. Gives what the driver has put in its place.
  llvm::Value* Wait(sim::Wait reason, llvm::Value* value, llvm::Type* result) {
    Set(offsetof(Thread, wait), b_.getInt32(static_cast<uint32_t>(reason)));
    Set(offsetof(Thread, site), b_.getInt32(pauses_.size()));
    Set(offsetof(Thread, value), b_.CreateZExt(value, b_.getInt64Ty()));
    llvm::Value* const place = Field(thread_, offsetof(Thread, value));
    pauses_.push_back(llvm::cast<llvm::Instruction>(place));
    return b_.CreateTrunc(b_.CreateLoad(b_.getInt64Ty(), place), result);
  }

  llvm::Value* Shuffle(llvm::Value* value, llvm::Value* source_lane) {
    Set(offsetof(Thread, source_lane), source_lane);
    llvm::Type* const bits = b_.getIntNTy(value->getType()->getPrimitiveSizeInBits());
    llvm::Value* const moved = Wait(sim::Wait::kShuffle, b_.CreateBitCast(value, bits), bits);
    return b_.CreateBitCast(moved, value->getType());
  }

  // The result of an intrinsic that concerns the thread's place among the others, null if it has no
  // result, or none if `call` is something else. These are the forms that gpu_builder.cc emits:
  // whole warps, and blocks and grids of one dimension.
  std::optional<llvm::Value*> ModelThreadIntrinsic(llvm::CallInst& call) {
    const auto argument = [&](unsigned i) { return call.getArgOperand(i); };
    switch (call.getIntrinsicID()) {
      case llvm::Intrinsic::nvvm_read_ptx_sreg_tid_x:
      case llvm::Intrinsic::amdgcn_workitem_id_x: return Get32(offsetof(Thread, thread_id));
      case llvm::Intrinsic::nvvm_read_ptx_sreg_ctaid_x:
      case llvm::Intrinsic::amdgcn_workgroup_id_x: return Get32(offsetof(Thread, block_id));
      case llvm::Intrinsic::nvvm_barrier_cta_sync_aligned_all:
      case llvm::Intrinsic::amdgcn_s_barrier:
        Wait(sim::Wait::kBarrier, b_.getInt64(0), b_.getInt64Ty());
        return nullptr;
      case llvm::Intrinsic::nvvm_shfl_sync_idx_i32: return Shuffle(argument(1), argument(2));
      case llvm::Intrinsic::nvvm_shfl_sync_bfly_i32:
        return Shuffle(argument(1), b_.CreateXor(Get32(offsetof(Thread, lane)), argument(2)));
      case llvm::Intrinsic::amdgcn_ds_bpermute:
        return Shuffle(argument(1), b_.CreateLShr(argument(0), 2));
      case llvm::Intrinsic::amdgcn_readlane:  // What LLVM makes of a shuffle from a constant lane.
        return Shuffle(argument(0), argument(1));
      default: return std::nullopt;
    }
  }

  llvm::Function* MakeStart() {
    llvm::Function* const start = MakeFunction(b_.getPtrTy(), ".start");
    b_.SetInsertPoint(llvm::BasicBlock::Create(b_.getContext(), "", start));
    thread_ = start->getArg(0);
    llvm::Value* frame = nullptr;
    if (pauses_.empty()) {
      frame = b_.CreateAlloca(b_.getInt64Ty(), b_.getInt32(sizeof(FrameHeader) / 8));
    } else {
      const uint64_t bytes = MakeResumable(*body_, pauses_, sizeof(FrameHeader));
      frame = b_.CreateCall(
          llvm::FunctionType::get(b_.getPtrTy(), {b_.getPtrTy(), b_.getInt64Ty()}, false),
          Get(b_.getPtrTy(), offsetof(Thread, allocate_frame)), {thread_, b_.getInt64(bytes)});
    }
    b_.CreateStore(b_.getInt32(0), Field(frame, offsetof(FrameHeader, pause)));
    b_.CreateStore(thread_, Field(frame, offsetof(FrameHeader, thread)));
    b_.CreateCall(body_, {frame});
    b_.CreateRet(pauses_.empty() ? thread_ : frame);
    return start;
  }

  // The fields of a sim::Kernel, in order.
  void Export(llvm::Function* start) {
    llvm::Constant* const null = llvm::ConstantPointerNull::get(b_.getPtrTy());
    llvm::Constant* const description = llvm::ConstantStruct::getAnon(
        {b_.getInt32(kernel_.arg_size()),
         b_.getInt32(kernel_.getFnAttributeAsParsedInteger(kThreadsPerBlockAttribute)),
         b_.getInt32(shared_bytes_), b_.getInt32(access_sites_), start,
         pauses_.empty() ? null : body_});
    llvm::GlobalVariable* const exported = module_.getOrInsertGlobal(
        StrCat(sim::kKernelPrefix, kernel_.getName().str()), description->getType());
    exported->setInitializer(description);
    exported->setConstant(true);
  }

  llvm::Function& kernel_;
  llvm::Module& module_;
  llvm::IRBuilder<> b_;
  llvm::Function* body_ = nullptr;
  llvm::BasicBlock* entry_ = nullptr;
  llvm::Value* thread_ = nullptr;
  std::vector<llvm::Instruction*> pauses_;
  uint32_t access_sites_ = 0;
  uint64_t shared_bytes_ = 0;
};

// Drops what only a device understands. Threads take turns, so a fence has nothing to order.
absl::Status ForgetDevice(llvm::Function& function) {
  if (!function.hasFnAttribute(kThreadsPerBlockAttribute)) function.setAttributes({});
  function.setCallingConv(llvm::CallingConv::C);
  for (llvm::Instruction* instruction : InstructionsOf(function)) {
    if (llvm::isa<llvm::PtrToIntInst, llvm::IntToPtrInst>(instruction)) {
      return Unimplemented("the simulator cannot treat a device's pointer as an integer");
    }
    if (auto* call = llvm::dyn_cast<llvm::CallInst>(instruction)) {
      call->setCallingConv(llvm::CallingConv::C);
      call->setAttributes({});
      call->setTailCall(false);
    } else if (llvm::isa<llvm::FenceInst>(instruction)) {
      instruction->eraseFromParent();
    } else if (instruction->isAtomic()) {
      llvm::setAtomicSyncScopeID(instruction, llvm::SyncScope::System);
    }
  }
  return absl::OkStatus();
}

absl::Status Retarget(llvm::Module& module, bool is_ptx) {
  std::vector<llvm::Constant*> shared_arrays;
  for (llvm::GlobalVariable& variable : module.globals()) {
    if (variable.getAddressSpace() == kSharedSpace) shared_arrays.push_back(&variable);
  }
  llvm::convertUsersOfConstantsToInstructions(shared_arrays);

  std::vector<llvm::Function*> kernels;
  for (llvm::Function& function : module) {
    if (function.isDeclaration()) continue;
    HILO_RETURN_IF_ERROR(ForgetDevice(function));
    if (function.hasFnAttribute(kThreadsPerBlockAttribute)) kernels.push_back(&function);
  }
  for (llvm::Function* kernel : kernels) HILO_RETURN_IF_ERROR(KernelRetargeter(*kernel).Run());
  for (llvm::Constant* array : shared_arrays) {
    llvm::cast<llvm::GlobalVariable>(array)->eraseFromParent();
  }
  for (llvm::Function& function : module) {
    if (function.isDeclaration()) continue;
    function.addFnAttr(llvm::Attribute::NoUnwind);
    if (is_ptx) ModelPtxIntegerRules(function);
    HILO_RETURN_IF_ERROR(ModelDeviceArithmetic(function));
  }
  return absl::OkStatus();
}

// Unoptimized, since tests compile for longer than they run. The quick instruction selector gives
// up on much under AVX-512, which scalar code has no use for.
absl::StatusOr<llvm::TargetMachine*> HostMachine() {
  HILO_ASSIGN_OR_RETURN(const Target host, DescribeHost({}));
  std::vector<std::string> features = absl::StrSplit(host.features, ',');
  std::erase_if(features, [](const std::string& name) { return name.starts_with("+avx512"); });
  return MachineFor(
      {.triple = host.triple, .features = StrJoin(features), .level = llvm::CodeGenOptLevel::None});
}

}  // namespace

absl::StatusOr<std::string> CompileForSimulator(CompileContext& context, llvm::Module& module) {
  HILO_ASSIGN_OR_RETURN(llvm::TargetMachine* const machine, HostMachine());
  const bool is_ptx = module.getTargetTriple().isNVPTX();
  SetMachine(module, *machine);
  HILO_RETURN_IF_ERROR(Retarget(module, is_ptx));
  DefineHalfConversions(module, *machine);
  HILO_ASSIGN_OR_RETURN(
      const std::string object,
      EmitMachineCode(context, module, *machine, llvm::CodeGenFileType::ObjectFile));
  return LinkSharedLibrary(object, Imports::kAllowed);
}

}  // namespace hilo
