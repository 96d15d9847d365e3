#include "codegen/cpu/whole_loop.h"

#include <algorithm>
#include <optional>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "codegen/cpu/emit_fusion.h"
#include "codegen/cpu/loop_nest.h"
#include "ir/computation.h"
#include "ir/status.h"

namespace hilo {
namespace {

// In cycles. A call and the trip of its values through memory cost about 30, which is nothing to
// kernels that take much longer. One that could use another thread must stay on its own.
constexpr int64_t kMostMeanCost = 400;
constexpr int64_t kMostCost = 10'000;
constexpr int64_t kLeastTrips = 16;
// These bound the time that LLVM takes over one function, and the depth of our recursion.
constexpr int64_t kMostCommands = 250;
constexpr int64_t kMostInstructions = 4000;
constexpr int64_t kLargestLocalBytes = 256;
constexpr int64_t kBytesCopiedPerCycle = 16;
// A trip takes at most kMostMeanCost * kMostCommands cycles, so these take milliseconds at most.
constexpr int64_t kTripsPerCancelCheck = 1024;

bool IsSmall(const Command& loop, const KernelSet& set) {
  if (loop.As<WhileCommand>()->trip_count.value_or(kLeastTrips) < kLeastTrips) return false;
  int64_t commands = 0;
  int64_t instructions = 0;
  int64_t total_cost = 0;
  const absl::Status fits = Walk(loop, [&](const Command& command) {
    int64_t cost = 0;
    if (const auto* kernel = command.As<KernelCommand>()) {
      const Instruction* fusion = set.FusionOf(kernel->launch.kernel);
      if (!fusion || !CanBeInlined(*fusion)) return absl::CancelledError();
      instructions += fusion->called_computation()->instruction_count();
      cost = kernel->launch.cost;
    } else if (const auto* copy = command.As<CopyCommand>()) {
      cost = copy->source.slice.size / kBytesCopiedPerCycle;
    } else if (!command.As<SequenceCommand>() && !command.As<WhileCommand>() &&
               !command.As<ConditionalCommand>()) {
      return absl::CancelledError();
    }
    if (cost > kMostCost || ++commands > kMostCommands) return absl::CancelledError();
    total_cost += cost;
    return absl::OkStatus();
  });
  return fits.ok() && instructions <= kMostInstructions && total_cost <= kMostMeanCost * commands;
}

// An array is always read whole, from the slice that it was written to and with the same type. So
// each distinct slice and type can live in a place of its own, whatever it shares its memory with.
// The small ones live on the stack, from where LLVM promotes them to registers.
class Arrays {
 public:
  explicit Arrays(const Command& loop) {
    Walk(loop, [&](const Command& command) {
      for (const BufferUse& use : command.buffer_uses()) Add(use);
      return absl::OkStatus();
    }).IgnoreError();
  }

  // The arguments of the kernel.
  BufferUses Uses() const {
    BufferUses uses;
    for (const Array& array : arrays_) uses.push_back(BufferUse::Read(array.memory));
    for (const Array& array : arrays_) {
      if (array.last_write && !IsOverwritten(array))
        uses.push_back(BufferUse::Write(array.memory));
      else if (array.last_write)
        uses.push_back(BufferUse::Scratch(array.memory));
    }
    return uses;
  }

  void Open(KernelBuilder& b) {
    for (int i = 0; i < arrays_.size(); ++i) {
      Array& array = arrays_[i];
      array.address = IsLocal(array) ? b.AllocateStack(array.memory.slice.size) : b.Buffer(i);
      if (IsLocal(array)) Copy(b.Buffer(i), array.address, array.memory.slice.size);
    }
  }

  void Close(KernelBuilder& b) const {
    for (int i = 0; i < arrays_.size(); ++i) {
      const Array& array = arrays_[i];
      if (IsLocal(array) && array.last_write && !IsOverwritten(array)) {
        Copy(array.address, b.Buffer(i), array.memory.slice.size);
      }
    }
  }

  // Passes the integer scalars through an identity that LLVM does not see through. It would take a
  // counter for an address, and rewrite each sum that has it, a hash's too, at twice the cost.
  void HideCounters(KernelBuilder& b) const {
    for (const Array& array : arrays_) {
      const Shape& shape = array.memory.shape;
      if (!array.last_write || shape.element_count() != 1 || !IsInteger(shape.type())) continue;
      const Type type = Type::Unsigned(8 * ByteWidth(shape.type()));
      const Value value = b.Load(type, array.address, 0);
      b.Store(b.Intrinsic("llvm.expect", type, {value, value}), array.address, 0);
    }
  }

  Value AddressOf(const BufferSlice& slice, const Shape& shape) const {
    return arrays_[places_.at(KeyOf(slice, shape))].address;
  }
  Value AddressOf(const ShapedSlice& array) const { return AddressOf(array.slice, array.shape); }

  static void Copy(Value source, Value target, int64_t bytes) {
    KernelBuilder& b = source.builder();
    b.EffectfulIntrinsic("llvm.memcpy", nullptr, {target, source, b.Index(bytes), b.Bool(false)});
  }

 private:
  struct Array {
    ShapedSlice memory;
    int64_t last_write = 0;  // In the order of the text, from 1.
    Value address;
  };
  using Key = std::tuple<int32_t, int64_t, int64_t, ElementType>;

  static Key KeyOf(const BufferSlice& slice, const Shape& shape) {
    return {slice.allocation, slice.offset, slice.size, shape.type()};
  }
  static bool IsLocal(const Array& array) { return array.memory.slice.size <= kLargestLocalBytes; }

  void Add(const BufferUse& use) {
    const auto [place, is_new] = places_.try_emplace(KeyOf(use.slice, use.shape), arrays_.size());
    if (is_new) arrays_.push_back({{use.slice, use.shape}});
    if (use.access == Access::kWrite) arrays_[place->second].last_write = ++writes_;
  }

  // If so, it is dead when the loop ends, and its memory may hold something that is not.
  bool IsOverwritten(const Array& array) const {
    return std::ranges::any_of(arrays_, [&](const Array& other) {
      return other.last_write > array.last_write && other.memory.slice.Overlaps(array.memory.slice);
    });
  }

  std::vector<Array> arrays_;
  absl::flat_hash_map<Key, size_t> places_;
  int64_t writes_ = 0;
};

class LoopEmitter {
 public:
  LoopEmitter(KernelBuilder& b, const KernelSet& set, const Arrays& arrays, Value cancel_flag)
      : b_(b), set_(set), arrays_(arrays), cancel_flag_(cancel_flag) {}

  void Emit(const Command& command) {
    if (const auto* kernel = command.As<KernelCommand>()) {
      Values buffers;
      for (const BufferUse& use : kernel->buffers) {
        buffers.push_back(arrays_.AddressOf(use.slice, use.shape));
      }
      b_.Inline(buffers, kernel->launch.tasks,
                [&] { EmitCpuFusion(b_, *set_.FusionOf(kernel->launch.kernel)); });
    } else if (const auto* copy = command.As<CopyCommand>()) {
      Arrays::Copy(arrays_.AddressOf(copy->source), arrays_.AddressOf(copy->target),
                   copy->source.slice.size);
    } else if (const auto* loop = command.As<WhileCommand>()) {
      EmitWhile(*loop, command.children[0], command.children[1]);
    } else if (const auto* conditional = command.As<ConditionalCommand>()) {
      const Value selector = Read(conditional->selector);
      const bool is_pred = conditional->selector.shape.type() == ElementType::kPred;
      EmitBranches(is_pred ? Convert(Equal(selector, 0), selector.type()) : selector,
                   command.children, 0);
    } else {
      for (const Command& child : command.children) Emit(child);
    }
  }

 private:
  Value Read(const ShapedSlice& scalar) {
    return b_.Load(Type::Unsigned(8 * static_cast<int>(scalar.slice.size)),
                   arrays_.AddressOf(scalar), 0);
  }

  // Another thread sets the flag. The fence is no instruction, but keeps the load inside the loop.
  Value IsNotCancelled() {
    b_.Fence("singlethread", /*release=*/false);
    return Equal(b_.Load(Type::Unsigned(8), cancel_flag_, 0), 0);
  }

  void EmitWhile(const WhileCommand& loop, const Command& condition, const Command& body) {
    const auto trip = [&] { return Emit(body), arrays_.HideCounters(b_), Values(); };
    if (loop.trip_count) return EmitCountedLoop(*loop.trip_count, trip);
    const auto goes_on = [&](ValueSpan) {
      Emit(condition);
      const Value again = NotEqual(Read(loop.predicate), 0);
      return again & IsNotCancelled();
    };
    b_.While({}, goes_on, [&](ValueSpan) { return trip(); });
  }

  // The flag is read once for each batch of trips, so that the inner loop is a bare count.
  void EmitCountedLoop(int64_t trips, absl::FunctionRef<Values()> trip) {
    const auto goes_on = [&](ValueSpan left) {
      const Value has_trips = left[0] > 0;
      return has_trips & IsNotCancelled();
    };
    b_.While({b_.Index(trips)}, goes_on, [&](ValueSpan left) {
      const Value batch = Min(left[0], kTripsPerCancelCheck);
      b_.For(0, batch, 1, [&](Value) { trip(); });
      return Values{left[0] - batch};
    });
  }

  void EmitBranches(Value selector, const std::vector<Command>& branches, size_t first) {
    if (first + 1 == branches.size()) return Emit(branches[first]);
    b_.If(
        Equal(selector, first), [&] { return Emit(branches[first]), Values(); },
        [&] { return EmitBranches(selector, branches, first + 1), Values(); });
  }

  KernelBuilder& b_;
  const KernelSet& set_;
  const Arrays& arrays_;
  const Value cancel_flag_;
};

ShapedSlice AddCancelFlag(Program& program) {
  const BufferSlice slice = {static_cast<int32_t>(program.allocations.size()), 0, 1};
  program.allocations.push_back({.kind = Allocation::Kind::kCancelFlag, .size = slice.size});
  return {slice, Shape::Scalar(ElementType::kPred)};
}

void MakeKernel(Command& loop, const ShapedSlice& cancel_flag, KernelSet& set) {
  Arrays arrays(loop);
  KernelCommand kernel = {.buffers = arrays.Uses()};
  kernel.buffers.push_back(BufferUse::Read(cancel_flag));
  const int buffers = static_cast<int>(kernel.buffers.size());
  set.AddKernels([&](KernelModule& shard, int32_t first) {
    KernelBuilder b(shard, loop.name, {.buffers = buffers});
    arrays.Open(b);
    LoopEmitter(b, set, arrays, b.Buffer(buffers - 1)).Emit(loop);
    arrays.Close(b);
    const int64_t trips = loop.As<WhileCommand>()->trip_count.value_or(kLeastTrips);
    kernel.launch = OneLaunch(b, 1, static_cast<double>(trips) * kMostMeanCost).launches[0];
    kernel.launch.kernel += first;
  });
  loop.equals.assign(std::ranges::count(kernel.buffers, Access::kWrite, &BufferUse::access),
                     nullptr);
  loop.kind = std::move(kernel);
  loop.children.clear();
}

}  // namespace

void MakeSmallLoopsKernels(Program& program, KernelSet& set) {
  std::optional<ShapedSlice> cancel_flag;
  WalkMutable(program.root, [&](Command& command) {
    if (!command.As<WhileCommand>() || !IsSmall(command, set)) return absl::OkStatus();
    if (!cancel_flag) cancel_flag = AddCancelFlag(program);
    MakeKernel(command, *cancel_flag, set);
    return absl::OkStatus();
  }).IgnoreError();
}

}  // namespace hilo
