// KernelBuilder's allocations, loads, stores and atomics.
#include <algorithm>
#include <utility>
#include <vector>

#include "codegen/kernel/mlir/state.h"
#include "ir/status.h"

namespace hilo {
namespace {

namespace LLVM = mlir::LLVM;

constexpr int kSharedAddressSpace = 3;  // For both vendors.
constexpr int kWidestLoadBytes = 1024;

int AlignmentOf(Type type, const MemoryOptions& options) {
  return options.alignment ? options.alignment : type.bits / 8;
}

Value MaskOf(const MemoryOptions& options) {
  return options.mask && IntegerOf(options.mask) == 1 ? Value() : options.mask;
}

// A global in `address_space`, with no initial value if `bytes` is null.
Value Global(KernelBuilder::State& s, int64_t size, const std::byte* bytes, int address_space) {
  mlir::OpBuilder b = mlir::OpBuilder::atBlockBegin(s.module.module->getBody());
  mlir::Attribute value;
  if (bytes) value = b.getStringAttr(llvm::StringRef(reinterpret_cast<const char*>(bytes), size));
  auto global = LLVM::GlobalOp::create(
      b, s.location, LLVM::LLVMArrayType::get(b.getI8Type(), size), /*isConstant=*/bytes != nullptr,
      LLVM::Linkage::Internal, StrCat(bytes ? "table" : "shared", s.module.globals++), value,
      /*alignment=*/s.target.vector_bytes, address_space);
  b = s.At(0);
  return ValueAccess::Make(s.owner, LLVM::AddressOfOp::create(b, s.location, global),
                           Type::Pointer(), 0);
}

// A GPU has no masked or gathering access, so each lane gets its own.
void ForEachLane(int lanes, Value index, const MemoryOptions& options,
                 absl::FunctionRef<void(int, Value, const MemoryOptions&)> access) {
  for (int lane = 0; lane < lanes; ++lane) {
    MemoryOptions one = {.invariant = options.invariant};
    if (options.mask) one.mask = ExtractLane(options.mask, lane);
    access(lane, index.lanes() > 1 ? ExtractLane(index, lane) : index + lane, one);
  }
}

LLVM::AtomicBinOp ToMlir(AtomicOperation operation, Type type) {
  using enum LLVM::AtomicBinOp;
  const bool is_signed = type.kind == Type::kSigned;
  switch (operation) {
    case AtomicOperation::kAdd: return type.is_float() ? fadd : add;
    case AtomicOperation::kXor: return _xor;
    case AtomicOperation::kOr: return _or;
    case AtomicOperation::kMin: return type.is_float() ? fmin : is_signed ? min : umin;
    case AtomicOperation::kMax: return type.is_float() ? fmax : is_signed ? max : umax;
    case AtomicOperation::kExchange: return xchg;
  }
  HILO_UNREACHABLE();
}

}  // namespace

Value KernelBuilder::AllocateStack(int64_t bytes) {
  // One array, since LLVM keeps no allocation of several elements in registers.
  const Value size = Integer(Type::Signed(32), 1);
  mlir::OpBuilder b = state_->At(0);
  b.setInsertionPointAfterValue(Impl(size));  // Before any loop, or LLVM would not promote it.
  auto alloca = LLVM::AllocaOp::create(
      b, state_->location,
      LLVM::LLVMPointerType::get(b.getContext(), target().private_address_space),
      LLVM::LLVMArrayType::get(b.getI8Type(), bytes), Impl(size), target().vector_bytes);
  mlir::Block* entry = state_->scopes[0].block;
  alloca->moveBefore(entry, entry->begin());
  Impl(size).getDefiningOp()->moveBefore(alloca);
  return ValueAccess::Make(*this, alloca, Type::Pointer(), 0);
}

Value KernelBuilder::AllocateShared(int64_t bytes) {
  return Global(*state_, bytes, nullptr, kSharedAddressSpace);
}

Value KernelBuilder::DynamicShared() {
  State& s = *state_;
  mlir::OpBuilder b = mlir::OpBuilder::atBlockBegin(s.module.module->getBody());
  // Both back ends know it as an external array of no size.
  auto global = LLVM::GlobalOp::create(
      b, s.location, LLVM::LLVMArrayType::get(b.getI8Type(), 0), /*isConstant=*/false,
      LLVM::Linkage::External, StrCat("dynamic_shared", s.module.globals++), mlir::Attribute(),
      /*alignment=*/s.target.vector_bytes, kSharedAddressSpace);
  b = s.At(0);
  return ValueAccess::Make(*this, LLVM::AddressOfOp::create(b, s.location, global), Type::Pointer(),
                           0);
}

Value KernelBuilder::ConstantTable(absl::Span<const std::byte> bytes) {
  return Global(*state_, static_cast<int64_t>(bytes.size()), bytes.data(),
                target().global_address_space);
}

Value KernelBuilder::Offset(Value pointer, Type element, Operand index) {
  Value offset = index.As(Index(0));
  if (!offset.type().is_vector() && IntegerOf(offset) == 0) return pointer;
  if (offset.type().kind != Type::kSigned) offset = Convert(offset, Type::Signed(64));
  const Type type = Type::Pointer().WithLanes(offset.lanes());
  return state_->Pure<LLVM::GEPOp>(
      type, {pointer, offset}, {element.bits}, [&](mlir::OpBuilder& b, mlir::Location at) {
        mlir::Type result = Impl(pointer).getType();
        if (type.is_vector()) result = mlir::VectorType::get({type.lanes}, result);
        return LLVM::GEPOp::create(b, at, result, state_->ToMlir(element.scalar()), Impl(pointer),
                                   mlir::ValueRange(Impl(offset)));
      });
}

Value KernelBuilder::Load(Type type, Value pointer, Operand position,
                          const MemoryOptions& options) {
  State& s = *state_;
  const Value index = position.As(Index(0));
  Value mask = MaskOf(options);
  const bool gathers = index.type().is_vector();
  if (gathers) type = type.WithLanes(index.lanes());
  if (mask && mask.lanes() > type.lanes) {  // One element, which some lanes want.
    MemoryOptions any = options;
    any.mask = AnyLane(mask);
    return Select(mask, Load(type, pointer, index, any), 0);
  }
  if (target().is_gpu() && (gathers || (mask && mask.type().is_vector()))) {
    Value result = Integer(type, 0);
    ForEachLane(type.lanes, index, options, [&](int lane, Value at, const MemoryOptions& one) {
      result = InsertLane(result, lane, Load(type.scalar(), pointer, at, one));
    });
    return result;
  }
  if (gathers && !target().has_fast_gathers) {
    // Lanes that are off read the first element, which needs no branch.
    const Value safe = mask ? Select(mask, index, 0) : index;
    Value result = Integer(type, 0);
    for (int lane = 0; lane < type.lanes; ++lane) {
      result = InsertLane(
          result, lane,
          Load(type.scalar(), pointer, ExtractLane(safe, lane), {.invariant = options.invariant}));
    }
    return mask ? Select(mask, result, 0) : result;
  }
  if (target().is_gpu() && mask) {
    return If(
        mask, [&] { return Values{Load(type, pointer, index, {.alignment = options.alignment})}; },
        [&] { return Values{Integer(type, 0)}; })[0];
  }

  Value address = Offset(pointer, type, index);
  if (mask && !mask.type().is_vector() && !gathers) {
    HILO_CHECK(type.bits / 8 * type.lanes <= kWidestLoadBytes);
    if (!s.zeros) s.zeros = ConstantTable(std::vector<std::byte>(kWidestLoadBytes));
    address = Select(std::exchange(mask, {}), address, s.zeros);
  }
  Values operands = {address};
  if (mask || gathers) {
    operands.push_back(Splat(mask ? mask : Bool(true), type.lanes));
    operands.push_back(Integer(type, 0));
  }
  const int alignment = AlignmentOf(type, options);
  const mlir::Type result = s.ToMlir(type);
  const auto make = [&](mlir::OpBuilder& b, mlir::Location at) -> mlir::Value {
    const auto in = Impls(operands);
    if (gathers) return LLVM::masked_gather::create(b, at, result, in[0], in[1], in[2], alignment);
    if (mask) return LLVM::MaskedLoadOp::create(b, at, result, in[0], in[1], in[2], alignment);
    return LLVM::LoadOp::create(b, at, result, in[0], alignment);
  };
  if (options.invariant)
    return s.Pure<LLVM::LoadOp>(type, operands, {type.kind == Type::kPointer}, make);
  mlir::OpBuilder b = s.Here();
  return s.Wrap(make(b, s.location), type);
}

void KernelBuilder::Store(Value value, Value pointer, Operand position,
                          const MemoryOptions& options) {
  State& s = *state_;
  HILO_CHECK(IsVisible(value), "a value is stored outside its loop or branch");
  const Value index = position.As(Index(0));
  const Value mask = MaskOf(options);
  if (mask && !mask.type().is_vector()) {
    return If(mask, [&] { Store(value, pointer, index, {.alignment = options.alignment}); });
  }
  const bool scatters = index.type().is_vector();
  value = Splat(value, std::max({value.lanes(), index.lanes(), mask ? mask.lanes() : 1}));
  if (target().is_gpu() && (scatters || mask)) {
    return ForEachLane(value.lanes(), index, options,
                       [&](int lane, Value at, const MemoryOptions& one) {
                         Store(ExtractLane(value, lane), pointer, at, one);
                       });
  }
  const mlir::Value address = Impl(Offset(pointer, value.type(), index));
  const int alignment = AlignmentOf(value.type(), options);
  const mlir::Value lanes = Impl(mask ? mask : Splat(Bool(true), value.lanes()));
  mlir::OpBuilder b = s.Here();
  if (scatters) {
    LLVM::masked_scatter::create(b, s.location, Impl(value), address, lanes, alignment);
  } else if (mask) {
    LLVM::MaskedStoreOp::create(b, s.location, Impl(value), address, lanes, alignment);
  } else {
    LLVM::StoreOp::create(b, s.location, Impl(value), address, alignment);
  }
}

void KernelBuilder::Prefetch(Value address, CacheLevel level) {
  const auto number = [&](int value) { return Integer(Type::Signed(32), value); };
  const Value for_reading = number(0);
  const Value locality = number(level == CacheLevel::kL1 ? 3 : 2);
  const Value is_data = number(1);
  EffectfulIntrinsic("llvm.prefetch", nullptr, {address, for_reading, locality, is_data});
}

Value KernelBuilder::Atomic(AtomicOperation operation, Value pointer, Operand index, Value value) {
  const Value address = Offset(pointer, value.type(), index);
  mlir::OpBuilder b = state_->Here();
  auto atomic = LLVM::AtomicRMWOp::create(b, state_->location, ToMlir(operation, value.type()),
                                          Impl(address), Impl(value),
                                          LLVM::AtomicOrdering::monotonic, target().device_scope);
  return state_->Wrap(atomic, value.type());
}

Value KernelBuilder::CompareAndSwap(Value pointer, Operand index, Value expected, Value desired) {
  const Value address = Offset(pointer, desired.type(), index);
  mlir::OpBuilder b = state_->Here();
  auto exchange = LLVM::AtomicCmpXchgOp::create(
      b, state_->location, Impl(address), Impl(expected), Impl(desired),
      LLVM::AtomicOrdering::monotonic, LLVM::AtomicOrdering::monotonic, target().device_scope);
  return state_->Wrap(
      LLVM::ExtractValueOp::create(b, state_->location, exchange, llvm::ArrayRef<int64_t>{0}),
      desired.type());
}

void KernelBuilder::Fence(std::string_view scope, bool release) {
  mlir::OpBuilder b = state_->Here();
  LLVM::FenceOp::create(b, state_->location,
                        release ? LLVM::AtomicOrdering::release : LLVM::AtomicOrdering::acquire,
                        scope);
}

}  // namespace hilo
