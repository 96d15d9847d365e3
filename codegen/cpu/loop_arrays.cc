#include "codegen/cpu/loop_arrays.h"

#include <algorithm>

namespace hilo {
namespace {

// Four of the widest registers. The figure was not measured.
constexpr int64_t kLargestLocalBytes = 256;

}  // namespace

bool LoopArrays::Array::is_local() const { return memory.slice.size <= kLargestLocalBytes; }

LoopArrays::LoopArrays(const Command& loop) {
  Walk(loop, [&](const Command& command) {
    for (const BufferUse& use : command.buffer_uses()) Add(use);
    return absl::OkStatus();
  }).IgnoreError();
}

LoopArrays::Key LoopArrays::KeyOf(const ShapedSlice& array) {
  return {array.slice.allocation, array.slice.offset, array.slice.size, array.shape.type()};
}

void LoopArrays::Add(const BufferUse& use) {
  const ShapedSlice memory = {use.slice, use.shape};
  const auto [entry, is_new] = numbers_.try_emplace(KeyOf(memory), arrays_.size());
  if (is_new) arrays_.push_back({memory});
  if (use.access == Access::kWrite) arrays_[entry->second].last_write = ++writes_;
}

// Whether a later command writes another array into its memory. If so, it is dead when the loop
// ends, and copying it back would destroy something that is not.
bool LoopArrays::IsOverwritten(const Array& array) const {
  return std::ranges::any_of(arrays_, [&](const Array& other) {
    return other.last_write > array.last_write && other.memory.slice.Overlaps(array.memory.slice);
  });
}

BufferUses LoopArrays::Uses() const {
  BufferUses uses;
  for (const Array& array : arrays_) uses.push_back(BufferUse::Read(array.memory));
  for (const Array& array : arrays_) {
    if (!array.is_written()) continue;
    uses.push_back(IsOverwritten(array) ? BufferUse::Scratch(array.memory)
                                        : BufferUse::Write(array.memory));
  }
  return uses;
}

void LoopArrays::EmitPrologue(KernelBuilder& b) {
  for (int i = 0; i < std::ssize(arrays_); ++i) {
    Array& array = arrays_[i];
    if (!array.is_local()) {
      array.address = b.Buffer(i);
      continue;
    }
    array.address = b.AllocateStack(array.memory.slice.size);
    EmitCopy(b.Buffer(i), array.address, array.memory.slice.size);
  }
}

void LoopArrays::EmitEpilogue(KernelBuilder& b) const {
  for (int i = 0; i < std::ssize(arrays_); ++i) {
    const Array& array = arrays_[i];
    if (array.is_local() && array.is_written() && !IsOverwritten(array)) {
      EmitCopy(array.address, b.Buffer(i), array.memory.slice.size);
    }
  }
}

Value LoopArrays::AddressOf(const ShapedSlice& array) const {
  return arrays_[numbers_.at(KeyOf(array))].address;
}

void LoopArrays::HideCountersFromOptimizer(KernelBuilder& b) const {
  for (const Array& array : arrays_) {
    const Shape& shape = array.memory.shape;
    if (!array.is_written() || shape.element_count() != 1 || !IsInteger(shape.type())) continue;
    const Type type = Type::Unsigned(8 * ByteWidth(shape.type()));
    const Value value = b.Load(type, array.address, 0);
    b.Store(b.Intrinsic("llvm.expect", type, {value, value}), array.address, 0);
  }
}

void EmitCopy(Value source, Value target, int64_t bytes) {
  KernelBuilder& b = source.builder();
  b.EffectfulIntrinsic("llvm.memcpy", nullptr, {target, source, b.Index(bytes), b.Bool(false)});
}

}  // namespace hilo
