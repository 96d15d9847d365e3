#include "runtime/cpu/step_list.h"

#include <algorithm>
#include <cstring>
#include <optional>
#include <utility>
#include <variant>

#include "ir/status.h"
#include "runtime/commands/dependencies.h"

namespace hilo {
namespace {

// All in cycles, as kCostPerThread is.
constexpr int64_t kCostPerCall = 4'000;  // The least that is worth one more call of a kernel.
constexpr int64_t kCostToJoinGroup = 2'500;
constexpr int64_t kCostForAsyncThread = 200'000;  // Which sleeps, and takes long to wake.

constexpr int64_t kBytesPerCopyTask = 16 << 10;
constexpr int64_t kBytesCopiedPerCycle = 16;

// Keeps the scratch of two threads out of one pair of cache lines, which are fetched together.
constexpr int64_t kScratchGap = 128;
// More than any host has, and little enough that sums of it cannot overflow.
constexpr int64_t kMostScratchBytes = int64_t{1} << 60;

void* AsEntry(int64_t value) { return reinterpret_cast<void*>(value); }
int64_t AsInteger(void* entry) { return reinterpret_cast<int64_t>(entry); }

// The arguments of these are the buffers, and then the size in bytes.
template <size_t kBytes>
void CopyScalar(void* const* arguments, int64_t, int64_t, void*) {
  std::memcpy(arguments[1], arguments[0], kBytes);
}

void CopyBytes(void* const* arguments, int64_t begin, int64_t end, void*) {
  const int64_t first = begin * kBytesPerCopyTask;
  const int64_t last = std::min(end * kBytesPerCopyTask, AsInteger(arguments[2]));
  std::memcpy(static_cast<char*>(arguments[1]) + first, static_cast<char*>(arguments[0]) + first,
              last - first);
}

void SetBytes(void* const* arguments, int64_t begin, int64_t end, void*) {
  const int64_t first = begin * kBytesPerCopyTask;
  const int64_t last = std::min(end * kBytesPerCopyTask, AsInteger(arguments[1]));
  std::memset(static_cast<char*>(arguments[0]) + first, static_cast<int>(AsInteger(arguments[2])),
              last - first);
}

// Each task is a whole kernel, with three arguments: its function, how far away its own arguments
// are, and its tasks.
void RunGroup(void* const* arguments, int64_t begin, int64_t end, void* scratch) {
  for (void* const* member = arguments + 3 * begin; member < arguments + 3 * end; member += 3) {
    reinterpret_cast<KernelFunction>(member[0])(arguments + AsInteger(member[1]), 0,
                                                AsInteger(member[2]), scratch);
  }
}

// A kernel, a check, a copy or a memset.
struct Work {
  KernelFunction function = nullptr;
  int64_t tasks = 0;
  int64_t cost = 0;
  Int64s immediates;
};

class Flattener {
 public:
  Flattener(const Program& program, std::span<const KernelFunction> kernels,
            const CustomCallRegistry& custom_calls, int threads)
      : program_(program), kernels_(kernels), custom_calls_(custom_calls), threads_(threads) {
    list_.relocations.resize(program.allocations.size());
  }

  absl::StatusOr<StepList> Flatten() && {
    std::vector<Item> pending = {Step{.kind = Step::Kind::kReturn}, Nested{&program_.root}};
    while (!pending.empty()) {
      const Item item = pending.back();
      pending.pop_back();
      if (const auto* step = std::get_if<Step>(&item)) {
        list_.steps.push_back(*step);
      } else if (const auto* label = std::get_if<Label>(&item)) {
        label_positions_[label->id] = static_cast<int32_t>(list_.steps.size());
      } else {
        HILO_ASSIGN_OR_RETURN(const Items items, Expand(std::get<Nested>(item)));
        pending.insert(pending.end(), items.rbegin(), items.rend());
      }
    }
    for (Step& step : list_.steps) step.target = label_positions_[step.target];
    return std::move(list_);
  }

 private:
  // A command expands to a list of these. Until the end, a step's target is a label's id.
  struct Label {
    int32_t id;
  };
  struct Nested {
    const Command* command;
    bool in_async_body = false;
  };
  using Item = std::variant<Step, Label, Nested>;
  using Items = std::vector<Item>;

  Label NewLabel() {
    label_positions_.push_back(0);
    return {static_cast<int32_t>(label_positions_.size() - 1)};
  }

  static Step Jump(Label label) { return {.kind = Step::Kind::kJump, .target = label.id}; }

  // A step whose arguments are the command's buffers.
  Step StepWithArguments(Step::Kind kind, const Command& command, Label target = {0}) {
    const auto first = static_cast<int32_t>(list_.table.size());
    for (const BufferUse& use : command.buffer_uses()) {
      list_.relocations[use.slice.allocation].push_back(
          {static_cast<int32_t>(list_.table.size()), use.slice.offset});
      list_.table.push_back(AsEntry(use.slice.offset));
    }
    return {.kind = kind, .arguments = first, .target = target.id, .command = &command};
  }

  std::optional<Work> WorkOf(const Command& command) const {
    if (const Launch* launch = command.launch()) {
      return Work{kernels_[launch->kernel], launch->tasks, launch->cost, launch->immediates};
    }
    const auto over_bytes = [](KernelFunction function, int64_t bytes, int64_t value) {
      return Work{function,
                  CeilDiv(bytes, kBytesPerCopyTask),
                  bytes / kBytesCopiedPerCycle,
                  {bytes, value}};
    };
    if (const auto* copy = command.As<CopyCommand>()) {
      const int64_t bytes = copy->source.slice.size;
      const KernelFunction function = bytes == 4   ? CopyScalar<4>
                                      : bytes == 8 ? CopyScalar<8>
                                                   : CopyBytes;
      return over_bytes(function, bytes, 0);
    }
    if (const auto* memset = command.As<MemsetCommand>()) {
      return over_bytes(SetBytes, memset->target.slice.size, memset->byte);
    }
    return std::nullopt;
  }

  Split SplitOf(const Work& work) const {
    const int64_t threads = std::min({int64_t{threads_}, work.tasks, work.cost / kCostPerThread});
    if (threads <= 1) return {.tasks = work.tasks};
    // Each thread has at least eight pieces where there are that many tasks, so that rounding to
    // whole pieces leaves the ranges nearly equal.
    const int64_t pieces = std::max(work.cost / kCostPerCall, 8 * threads);
    int64_t grain = std::max<int64_t>(work.tasks / pieces, 1);
    // A job of barely more than a call for each thread is not worth dividing further.
    if (work.cost < 3 * kCostPerCall * threads) grain = CeilDiv(work.tasks, threads);
    return {work.tasks, grain, static_cast<int>(threads)};
  }

  Step KernelStep(const Command& command, const Work& work) {
    const Split split = SplitOf(work);
    Step step = StepWithArguments(
        split.threads > 1 ? Step::Kind::kParallelKernel : Step::Kind::kKernel, command);
    for (const int64_t immediate : work.immediates) list_.table.push_back(AsEntry(immediate));
    step.function = work.function;
    step.split = split;
    if (const Launch* launch = command.launch(); launch && launch->thread_scratch_bytes > 0) {
      step.scratch_stride = RoundUp(launch->thread_scratch_bytes, kScratchGap) + kScratchGap;
    }
    return step;
  }

  Step WithScratchReserved(const Step& step, bool in_async_body) {
    const int threads = step.split.threads;
    int64_t& bytes = in_async_body ? list_.async_scratch_bytes : list_.main_scratch_bytes;
    bytes = std::max(bytes, std::min(step.scratch_stride, kMostScratchBytes / threads) * threads);
    return step;
  }

  absl::StatusOr<Items> Expand(Nested nested) {
    const Command& command = *nested.command;
    if (const std::optional<Work> work = WorkOf(command)) {
      if (work->tasks == 0) return Items{};
      return Items{WithScratchReserved(KernelStep(command, *work), nested.in_async_body)};
    }
    if (command.As<SequenceCommand>()) return ExpandSequence(nested);
    if (command.As<WhileCommand>()) return ExpandWhile(nested);
    if (command.As<ConditionalCommand>()) return ExpandConditional(nested);
    if (command.As<CollectiveCommand>()) {
      return Items{StepWithArguments(Step::Kind::kCollective, command)};
    }
    if (const auto* call = command.As<CustomCallCommand>()) {
      absl::StatusOr<CustomCall> found = custom_calls_.Find(call->target, Platform::kCpu);
      if (!found.ok()) return WithContext(found.status(), command.name);
      Step step = StepWithArguments(Step::Kind::kCustomCall, command);
      step.slot = static_cast<int32_t>(list_.host_calls.size());
      list_.host_calls.push_back(std::move(found->host));
      return Items{step};
    }
    // A matmul runs as its generated kernels, and an async body that gets here runs at once.
    return command.children.empty() ? Items{} : Items{Child(nested, 0)};
  }

  static Nested Child(Nested parent, size_t i) {
    return {&parent.command->children[i], parent.in_async_body};
  }

  Items ExpandWhile(Nested nested) {
    const std::optional<int64_t> trips = nested.command->As<WhileCommand>()->trip_count;
    const Label top = NewLabel();
    if (!trips) {
      const Label end = NewLabel();
      return {top,
              Child(nested, 0),
              StepWithArguments(Step::Kind::kJumpIfFalse, *nested.command, end),
              Child(nested, 1),
              Jump(top),
              end};
    }
    if (*trips <= 0) return {};
    const int32_t slot = list_.counters++;
    return {Step{.kind = Step::Kind::kSetCounter, .slot = slot, .count = *trips}, top,
            Child(nested, 1), Step{.kind = Step::Kind::kRepeat, .target = top.id, .slot = slot}};
  }

  Items ExpandConditional(Nested nested) {
    const Command& command = *nested.command;
    std::vector<Label> branches;
    while (branches.size() < command.children.size()) branches.push_back(NewLabel());
    Items items;
    if (command.As<ConditionalCommand>()->selector.shape.type() == ElementType::kPred) {
      items.push_back(StepWithArguments(Step::Kind::kJumpIfFalse, command, branches.back()));
    } else {
      Step step = StepWithArguments(Step::Kind::kSwitch, command);
      step.count = std::ssize(branches);
      items.push_back(step);
      for (const Label branch : branches) items.push_back(Jump(branch));
    }
    const Label end = NewLabel();
    for (size_t i = 0; i < branches.size(); ++i) {
      items.insert(items.end(), {branches[i], Child(nested, i)});
      if (i + 1 < branches.size()) items.push_back(Jump(end));
    }
    items.push_back(end);
    return items;
  }

  // A body that waits for other ranks always is. One that computes needs a core to spare, and
  // enough to do.
  bool IsWorthAnotherThread(const Command& start) const {
    int64_t cost = 0;
    bool communicates = false;
    Walk(start, [&](const Command& command) {
      if (const std::optional<Work> work = WorkOf(command)) {
        cost += std::min(work->cost, kCostForAsyncThread);
      } else if (command.As<WhileCommand>() || command.As<CustomCallCommand>()) {
        cost += kCostForAsyncThread;
      } else if (command.As<CollectiveCommand>()) {
        communicates |= !command.resource_uses().empty();
      }
      return absl::OkStatus();
    }).IgnoreError();
    return communicates || (threads_ > 1 && cost >= kCostForAsyncThread);
  }

  // The cost of a kernel that is too small or too whole to split, but could run beside another.
  std::optional<int64_t> CostInGroup(const Command& command) const {
    const std::optional<Work> work = WorkOf(command);
    if (threads_ == 1 || !work || work->tasks == 0 || work->cost < kCostToJoinGroup ||
        SplitOf(*work).threads > 1) {
      return std::nullopt;
    }
    return work->cost;
  }

  // Where the run of independent kernels from `first` ends, if they are worth running side by side.
  std::optional<int32_t> FindGroup(const std::vector<Command>& commands, int32_t first,
                                   const Dependencies& dependencies) const {
    // Bounds the search, which starts again at the next command if this one fails.
    const int32_t limit = std::min<int64_t>(std::ssize(commands), first + 16 * threads_);
    int64_t others = 0;
    int64_t largest = 0;
    int32_t end = first;
    for (; end < limit; ++end) {
      const std::optional<int64_t> cost = CostInGroup(commands[end]);
      if (!cost || (!dependencies[end].empty() && dependencies[end].back() >= first)) break;
      others += std::min({*cost, largest, kCostPerThread});
      largest = std::max(*cost, largest);
    }
    return others >= kCostPerThread ? std::optional(end) : std::nullopt;
  }

  Step GroupStep(std::span<const Command> members) {
    std::vector<Step> steps;
    for (const Command& member : members) steps.push_back(KernelStep(member, *WorkOf(member)));
    const auto first = static_cast<int32_t>(list_.table.size());
    int64_t scratch_stride = 0;
    for (const Step& step : steps) {
      scratch_stride = std::max(scratch_stride, step.scratch_stride);
      list_.table.insert(list_.table.end(),
                         {reinterpret_cast<void*>(step.function), AsEntry(step.arguments - first),
                          AsEntry(step.split.tasks)});
    }
    const int64_t count = std::ssize(members);
    return {.kind = Step::Kind::kParallelKernel,
            .arguments = first,
            .function = RunGroup,
            .split = {count, 1, static_cast<int>(std::min<int64_t>(count, threads_))},
            .scratch_stride = scratch_stride,
            .count = count,
            .command = members.data()};
  }

  // Finding them looks at all that is nested, which most sequences can do without.
  Dependencies DependenciesIfNeeded(const Command& sequence) const {
    int candidates = 0;
    for (const Command& command : sequence.children) {
      candidates = CostInGroup(command) ? candidates + 1 : 0;
      if (candidates == 2 || command.As<AsyncStartCommand>()) return FindDependencies(sequence);
    }
    return Dependencies(sequence.children.size());
  }

  Items ExpandSequence(Nested nested) {
    const std::vector<Command>& commands = nested.command->children;
    const Dependencies dependencies = DependenciesIfNeeded(*nested.command);
    std::vector<std::optional<int32_t>> in_flight(commands.size());  // The slots of starts.
    Items items;
    const auto await_dependencies = [&](int32_t i) {
      for (const int32_t earlier : dependencies[i]) {
        if (const std::optional<int32_t> slot = std::exchange(in_flight[earlier], std::nullopt)) {
          items.push_back(Step{.kind = Step::Kind::kAwait, .slot = *slot});
        }
      }
    };
    for (int32_t i = 0; i < std::ssize(commands);) {
      if (commands[i].As<AsyncStartCommand>() && !nested.in_async_body &&
          IsWorthAnotherThread(commands[i])) {
        // One thread runs all bodies in order, so a start waits for no other.
        const Label end = NewLabel();
        in_flight[i] = list_.counters++;
        list_.has_async = true;
        items.insert(
            items.end(),
            {Step{.kind = Step::Kind::kStartAsync, .target = end.id, .slot = *in_flight[i]},
             Nested{&commands[i].children[0], true}, Step{}, end});
        ++i;
      } else if (const std::optional<int32_t> end = FindGroup(commands, i, dependencies)) {
        const Step group = GroupStep({commands.begin() + i, commands.begin() + *end});
        while (i < *end) await_dependencies(i++);
        items.push_back(WithScratchReserved(group, nested.in_async_body));
      } else {
        await_dependencies(i);
        items.push_back(Child(nested, i++));
      }
    }
    return items;
  }

  const Program& program_;
  const std::span<const KernelFunction> kernels_;
  const CustomCallRegistry& custom_calls_;
  const int threads_;
  StepList list_;
  std::vector<int32_t> label_positions_ = {0};  // Label 0 is for steps that do not jump.
};

}  // namespace

absl::StatusOr<StepList> FlattenCommands(const Program& program,
                                         std::span<const KernelFunction> kernels,
                                         const CustomCallRegistry& custom_calls, int threads) {
  return Flattener(program, kernels, custom_calls, threads).Flatten();
}

}  // namespace hilo
