// Builds one kernel. MLIR stays behind this class and Value, so emitters compile quickly.
//
// The builder shares and hoists as it goes: an operation without effects is made once, in the
// outermost loop where its operands exist. So an emitter asks for a value where it needs it, and
// LLVM needs few passes. Nothing leaves an If.
#ifndef HILO_CODEGEN_KERNEL_KERNEL_BUILDER_H_
#define HILO_CODEGEN_KERNEL_KERNEL_BUILDER_H_

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "codegen/kernel/kernel_module.h"
#include "codegen/kernel/value.h"

namespace hilo {

using Values = std::vector<Value>;
using ValueSpan = absl::Span<const Value>;

struct KernelSignature {
  int buffers = 0;
  int immediates = 0;
  int threads_per_block = 1;           // GPU.
  Type index_type = Type::Signed(64);  // 32 bits where every index fits.
  // GPU: the kernel's one pointer parameter leads to a table of the buffers' addresses.
  bool has_buffer_table = false;
};

struct MemoryOptions {
  Value mask;         // Lanes to access; a scalar stands for all. The others read as 0.
  int alignment = 0;  // In bytes. 0 means that of one element.
  // The memory holds the same value from the start of the kernel, or the caller wants the value
  // that it had then. Such a load is shared and hoisted.
  bool invariant = false;
};

enum class CacheLevel : uint8_t { kL1, kL2 };

enum class AtomicOperation : uint8_t { kAdd, kXor, kOr, kMin, kMax, kExchange };

class KernelBuilder {
 public:
  // Adds a kernel to `module`, named after `name`. It is complete once the builder is destroyed.
  KernelBuilder(KernelModule& module, std::string_view name, const KernelSignature& signature);
  KernelBuilder(const KernelBuilder&) = delete;
  KernelBuilder& operator=(const KernelBuilder&) = delete;
  ~KernelBuilder();

  const Target& target() const;
  int32_t kernel() const;  // Its place in KernelModule::symbols(), for Launch::kernel.
  Type index_type() const;

  // The arguments (see Launch). The last three exist on the CPU only.
  Value Buffer(int i);
  Value Immediate(int i);  // s64
  Value TaskBegin();
  Value TaskEnd();
  // A new range of the thread's scratch memory, aligned to 64. The total goes into the Launch.
  Value AllocateThreadScratch(int64_t bytes);
  int64_t thread_scratch_bytes() const;

  Value AllocateStack(int64_t bytes);   // Aligned to a vector.
  Value AllocateShared(int64_t bytes);  // GPU: one for each block, aligned to 16.
  Value DynamicShared();  // GPU: the start of the shared memory that the Launch asks for.
  Value ConstantTable(absl::Span<const std::byte> bytes);

  Value Integer(Type type, int64_t value);
  Value Float(Type type, double value);
  Value Bool(bool value) { return Integer(Type::Bool(), value); }
  Value Index(int64_t value) { return Integer(index_type(), value); }
  Value LaneNumbers(Type vector_type);  // 0, 1, 2, ...

  // `index` counts elements of the scalar type. With a scalar index, a vector is contiguous; with a
  // vector of indices, these gather and scatter.
  Value Load(Type type, Value pointer, Operand index, const MemoryOptions& options = {});
  void Store(Value value, Value pointer, Operand index, const MemoryOptions& options = {});
  Value Offset(Value pointer, Type element, Operand index);
  // CPU: starts to bring the cache line at `address` into `level`. Any address is safe.
  void Prefetch(Value address, CacheLevel level);
  // Relaxed, and visible to the whole device. They return the old value.
  Value Atomic(AtomicOperation operation, Value pointer, Operand index, Value value);
  Value CompareAndSwap(Value pointer, Operand index, Value expected, Value desired);

  // Loops from `begin` up to `end`. `body` gets the carried values and returns their successors.
  // With constant bounds and at most one trip, no loop is made.
  void For(Operand begin, Operand end, Operand step, absl::FunctionRef<void(Value)> body);
  Values For(Operand begin, Operand end, Operand step, ValueSpan initial,
             absl::FunctionRef<Values(Value, ValueSpan)> body);
  Values While(ValueSpan initial, absl::FunctionRef<Value(ValueSpan)> condition,
               absl::FunctionRef<Values(ValueSpan)> body);
  void If(Value condition, absl::FunctionRef<void()> then);
  Values If(Value condition, absl::FunctionRef<Values()> then,
            absl::FunctionRef<Values()> otherwise);
  // CPU: lets `emit` build all tasks of another kernel right here, as if it had been called on
  // `buffers`. Nothing is shared with the code around it, so its loads may be invariant.
  void Inline(ValueSpan buffers, int64_t tasks, absl::FunctionRef<void()> emit);
  // CPU: calls the function `name`, which the module's kernels share so that it is compiled once.
  // `emit` builds it for the first caller, and may use no value from outside but its parameters.
  void CallSubroutine(std::string_view name, ValueSpan arguments,
                      absl::FunctionRef<void(ValueSpan parameters)> emit);
  // Whether the loop or branch that defines `value` is still open, so that it can be used.
  bool IsVisible(Value value) const;

  // An LLVM intrinsic, by its name without type suffixes. The first form has no effects.
  Value Intrinsic(std::string_view name, Type result, ValueSpan arguments);
  Value EffectfulIntrinsic(std::string_view name, const Type* result, ValueSpan arguments);
  // An intrinsic with effects that returns a structure of `results`.
  Values IntrinsicWithResults(std::string_view name, absl::Span<const Type> results,
                              ValueSpan arguments);
  // Orders memory within `scope`, as LLVM names it for the target. `release` or else acquire.
  void Fence(std::string_view scope, bool release);
  // A function of the target's C math library, such as "sin", called once for each lane.
  Value CallMathLibrary(std::string_view function, ValueSpan arguments);

  struct State;
  State& state() { return *state_; }

 private:
  std::unique_ptr<State> state_;
};

}  // namespace hilo

#endif  // HILO_CODEGEN_KERNEL_KERNEL_BUILDER_H_
