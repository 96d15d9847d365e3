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
#include "llvm/Analysis/LoopInfo.h"
#include "llvm/Analysis/ValueTracking.h"
#include "llvm/IR/Dominators.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicsAMDGPU.h"
#include "llvm/IR/IntrinsicsNVPTX.h"
#include "llvm/IR/ReplaceConstant.h"
#include "runtime/gpu/sim/abi.h"
#include "runtime/gpu/sim/matrix_models.h"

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

// The calls that reach device memory, and whose models make their accesses through the driver.

std::optional<sim::MatrixLoad> MatchMatrixLoad(const llvm::CallInst& call) {
  switch (call.getIntrinsicID()) {
    case llvm::Intrinsic::nvvm_ldmatrix_sync_aligned_m8n8_x1_b16: return {{1, false}};
    case llvm::Intrinsic::nvvm_ldmatrix_sync_aligned_m8n8_x2_b16: return {{2, false}};
    case llvm::Intrinsic::nvvm_ldmatrix_sync_aligned_m8n8_x4_b16: return {{4, false}};
    case llvm::Intrinsic::nvvm_ldmatrix_sync_aligned_m8n8_x1_trans_b16: return {{1, true}};
    case llvm::Intrinsic::nvvm_ldmatrix_sync_aligned_m8n8_x2_trans_b16: return {{2, true}};
    case llvm::Intrinsic::nvvm_ldmatrix_sync_aligned_m8n8_x4_trans_b16: return {{4, true}};
    default: return std::nullopt;
  }
}

std::optional<uint32_t> BytesOfAsyncCopy(const llvm::CallInst& call) {
  switch (call.getIntrinsicID()) {
    case llvm::Intrinsic::nvvm_cp_async_ca_shared_global_4_s: return 4;
    case llvm::Intrinsic::nvvm_cp_async_ca_shared_global_8_s: return 8;
    case llvm::Intrinsic::nvvm_cp_async_ca_shared_global_16_s:
    case llvm::Intrinsic::nvvm_cp_async_cg_shared_global_16_s: return 16;
    default: return std::nullopt;
  }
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
    CountIterations();
    for (llvm::Instruction* instruction : instructions) {
      b_.SetInsertPoint(instruction);
      HILO_RETURN_IF_ERROR(CheckAccess(*instruction));
    }
    PlaceSharedMemory();
    for (llvm::Instruction* instruction : instructions) {
      auto* call = llvm::dyn_cast<llvm::CallInst>(instruction);
      if (call == nullptr) continue;
      b_.SetInsertPoint(call);
      std::optional<llvm::Value*> model = ModelThreadIntrinsic(*call);
      if (!model) model = ModelAsyncCopy(*call);
      if (!model) model = ModelMatrixLoad(*call);
      if (!model) model = ModelMatrixMultiply(*call);
      if (model) {
        if (*model != nullptr) call->replaceAllUsesWith(*model);
        call->eraseFromParent();
      }
    }
    for (llvm::Instruction* instruction : unused_) instruction->eraseFromParent();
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

  // Gives each loop a counter, which the entry block clears whenever the thread starts or resumes.
  void CountIterations() {
    const llvm::DominatorTree dominators(*body_);
    const llvm::LoopInfo loops(dominators);
    for (const llvm::Loop* loop :
         loops.getLoopsInPreorder()) {  // So the innermost has the last word.
      b_.SetInsertPoint(entry_->getTerminator());
      llvm::Value* const counter = b_.CreateAlloca(b_.getInt32Ty(), /*AddrSpace=*/0U);
      b_.CreateStore(b_.getInt32(0), counter);
      b_.SetInsertPoint(loop->getHeader()->getFirstInsertionPt());
      b_.CreateStore(b_.CreateAdd(b_.CreateLoad(b_.getInt32Ty(), counter), b_.getInt32(1)),
                     counter);
      for (const llvm::BasicBlock* block : loop->blocks()) iteration_counters_[block] = counter;
    }
  }

  void ReportIteration() {
    llvm::Value* const counter = iteration_counters_.lookup(b_.GetInsertBlock());
    llvm::Value* const none = b_.getInt32(0);
    Set(offsetof(Thread, iteration),
        counter != nullptr ? b_.CreateLoad(b_.getInt32Ty(), counter) : none);
  }

  // The static arrays come first. All external ones begin where the dynamic shared memory does.
  void PlaceSharedMemory() {
    llvm::DenseMap<llvm::GlobalVariable*, llvm::Value*> places;
    b_.SetInsertPoint(entry_->getTerminator());
    for (const bool is_dynamic : {false, true}) {
      for (llvm::Instruction* instruction : InstructionsOf(*body_)) {
        for (llvm::Use& operand : instruction->operands()) {
          auto* array = llvm::dyn_cast<llvm::GlobalVariable>(operand.get());
          if (array == nullptr || array->getAddressSpace() != kSharedSpace ||
              array->isDeclaration() != is_dynamic) {
            continue;
          }
          llvm::Value*& place = places[array];
          if (place == nullptr) place = AppendSharedArray(*array);
          operand.set(place);
        }
      }
    }
  }

  llvm::Value* AppendSharedArray(const llvm::GlobalVariable& array) {
    const uint64_t offset = llvm::alignTo(shared_bytes_, array.getAlign().valueOrOne());
    shared_bytes_ = offset + module_.getDataLayout().getTypeAllocSize(array.getValueType());
    return Field(Get(array.getType(), offsetof(Thread, shared)), offset);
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
      if (call == nullptr || llvm::none_of(call->args(), is_device_memory) ||
          MatchMatrixLoad(*call) || BytesOfAsyncCopy(*call)) {
        return absl::OkStatus();
      }
      return Unimplemented("the simulator cannot follow the accesses of ",
                           call->getCalledOperand()->getName().str());
    }
    llvm::Value* const pointer = instruction.getOperand(access->pointer_operand);
    const std::optional<uint32_t> space = SpaceOf(pointer);
    if (!space) return absl::OkStatus();
    ReportIteration();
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
      case llvm::Intrinsic::amdgcn_sched_barrier: return nullptr;  // It is no instruction.
      case llvm::Intrinsic::nvvm_shfl_sync_idx_i32: return Shuffle(argument(1), argument(2));
      case llvm::Intrinsic::nvvm_shfl_sync_bfly_i32:
        return Shuffle(argument(1), b_.CreateXor(Get32(offsetof(Thread, lane)), argument(2)));
      case llvm::Intrinsic::amdgcn_ds_bpermute:
        return Shuffle(argument(1), b_.CreateLShr(argument(0), 2));
      case llvm::Intrinsic::nvvm_vote_ballot_sync:
        return Wait(sim::Wait::kBallot, argument(1), call.getType());
      case llvm::Intrinsic::amdgcn_ballot:
        return Wait(sim::Wait::kBallot, argument(0), call.getType());
      case llvm::Intrinsic::amdgcn_readlane:  // What LLVM makes of a shuffle from a constant lane.
        return Shuffle(argument(0), argument(1));
      default: return std::nullopt;
    }
  }

  // Calls the function in the Thread at `offset`, with the Thread and then `arguments`.
  void CallDriver(size_t offset, llvm::SmallVector<llvm::Value*> arguments) {
    arguments.insert(arguments.begin(), thread_);
    llvm::SmallVector<llvm::Type*> types;
    for (const llvm::Value* argument : arguments) types.push_back(argument->getType());
    b_.CreateCall(llvm::FunctionType::get(b_.getVoidTy(), types, false), Get(b_.getPtrTy(), offset),
                  arguments);
  }

  // This and the next two answer as ModelThreadIntrinsic does.
  std::optional<llvm::Value*> ModelAsyncCopy(llvm::CallInst& call) {
    if (const std::optional<uint32_t> bytes = BytesOfAsyncCopy(call)) {
      ReportIteration();
      CallDriver(offsetof(Thread, start_copy),
                 {call.getArgOperand(0), call.getArgOperand(1), b_.getInt32(*bytes),
                  call.getArgOperand(2), b_.getInt32(access_sites_)});
      access_sites_ += 2;
    } else if (call.getIntrinsicID() == llvm::Intrinsic::nvvm_cp_async_commit_group) {
      CallDriver(offsetof(Thread, commit_copies), {});
    } else if (call.getIntrinsicID() == llvm::Intrinsic::nvvm_cp_async_wait_group) {
      CallDriver(offsetof(Thread, await_copies), {call.getArgOperand(0)});
    } else {
      return std::nullopt;
    }
    return nullptr;
  }

  std::optional<llvm::Value*> ModelMatrixLoad(llvm::CallInst& call) {
    const std::optional<sim::MatrixLoad> load = MatchMatrixLoad(call);
    if (!load) return std::nullopt;
    Set(offsetof(Thread, iteration), b_.getInt32(0));  // The wave makes this access as one.
    Set(offsetof(Thread, matrix_load.matrices), b_.getInt32(load->matrices));
    Set(offsetof(Thread, matrix_load.transposes), b_.getInt32(load->transposes));
    Set(offsetof(Thread, matrix_load.access_site), b_.getInt32(access_sites_++));
    Wait(sim::Wait::kMatrixLoad, b_.CreatePtrToInt(call.getArgOperand(0), b_.getInt64Ty()),
         b_.getInt64Ty());
    return ResultInRegisters(call);
  }

  std::optional<llvm::Value*> ModelMatrixMultiply(llvm::CallInst& call) {
    const std::span<const sim::MatrixModel> models = sim::MatrixModels();
    const auto model = std::ranges::find(
        models, std::string_view(call.getCalledOperand()->getName()), &sim::MatrixModel::intrinsic);
    if (model == models.end()) return std::nullopt;
    const uint64_t operand_bytes = model->a_bytes() + model->b_bytes() + model->d_bytes();
    uint64_t offset = 0;
    for (llvm::Value* argument : call.args()) {
      if (offset == operand_bytes) {  // AMD's modifiers follow. Only zeros have a model.
        if (!llvm::cast<llvm::Constant>(argument)->isNullValue()) return std::nullopt;
        continue;
      }
      b_.CreateAlignedStore(argument, Field(thread_, offsetof(Thread, registers) + offset),
                            llvm::Align(4));
      offset += module_.getDataLayout().getTypeStoreSize(argument->getType());
    }
    Wait(sim::Wait::kMatrixMultiply, b_.getInt64(model - models.begin()), b_.getInt64Ty());
    return ResultInRegisters(call);
  }

  // The quick instruction selector takes no structures, so each field is loaded on its own.
  llvm::Value* ResultInRegisters(llvm::CallInst& call) {
    const auto load = [&](llvm::Type* type, uint64_t offset) {
      return b_.CreateAlignedLoad(type, Field(thread_, offsetof(Thread, registers) + offset),
                                  llvm::Align(4));
    };
    auto* const structure = llvm::dyn_cast<llvm::StructType>(call.getType());
    if (structure == nullptr) return load(call.getType(), 0);
    const llvm::StructLayout* const layout = module_.getDataLayout().getStructLayout(structure);
    llvm::SmallVector<llvm::Value*> fields;
    llvm::Value* whole = llvm::PoisonValue::get(structure);
    for (unsigned i = 0; i < structure->getNumElements(); ++i) {
      fields.push_back(load(structure->getElementType(i), layout->getElementOffset(i)));
    }
    bool is_used_whole = false;
    for (llvm::User* user : call.users()) {
      auto* const field = llvm::dyn_cast<llvm::ExtractValueInst>(user);
      is_used_whole |= field == nullptr;
      if (field == nullptr) continue;
      field->replaceAllUsesWith(fields[field->getIndices()[0]]);
      unused_.push_back(field);
    }
    for (unsigned i = 0; is_used_whole && i < fields.size(); ++i) {
      whole = b_.CreateInsertValue(whole, fields[i], i);
    }
    return whole;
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
  std::vector<llvm::Instruction*> unused_;
  llvm::DenseMap<const llvm::BasicBlock*, llvm::Value*> iteration_counters_;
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
