// Where the arrays of a loop live once the whole loop is one kernel.
#ifndef HILO_CODEGEN_CPU_LOOP_ARRAYS_H_
#define HILO_CODEGEN_CPU_LOOP_ARRAYS_H_

#include <cstdint>
#include <tuple>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "codegen/kernel/kernel_builder.h"
#include "runtime/commands/command.h"

namespace hilo {

// An array is always read whole, from the slice that it was written to and with the same type. So
// each distinct slice and type can live in a place of its own, whatever it shares its memory with.
// The small ones are *local*: they live on the stack, from where LLVM promotes them to registers.
//
//   prologue   copies each local array from its buffer to the stack
//   the loop   uses the stack for the local arrays, and the buffers for the others
//   epilogue   copies back the local arrays that may be needed after the loop
class LoopArrays {
 public:
  explicit LoopArrays(const Command& loop);

  // The arguments of the kernel. The first ones are the arrays, in order, as reads.
  BufferUses Uses() const;

  void EmitPrologue(KernelBuilder& b);
  void EmitEpilogue(KernelBuilder& b) const;
  Value AddressOf(const ShapedSlice& array) const;  // After the prologue.

  // Passes the integer scalars through an identity that LLVM does not see through. It would take a
  // counter for an address, and rewrite each sum that has it, a hash's too, at twice the cost.
  void HideCountersFromOptimizer(KernelBuilder& b) const;

 private:
  struct Array {
    ShapedSlice memory;
    int64_t last_write = 0;  // Counted from 1 in the order of the commands. 0 if it is only read.
    Value address;

    bool is_written() const { return last_write > 0; }
    bool is_local() const;
  };
  using Key = std::tuple<int32_t, int64_t, int64_t, ElementType>;

  static Key KeyOf(const ShapedSlice& array);
  void Add(const BufferUse& use);
  bool IsOverwritten(const Array& array) const;

  std::vector<Array> arrays_;
  absl::flat_hash_map<Key, size_t> numbers_;  // In `arrays_`.
  int64_t writes_ = 0;
};

void EmitCopy(Value source, Value target, int64_t bytes);

}  // namespace hilo

#endif  // HILO_CODEGEN_CPU_LOOP_ARRAYS_H_
