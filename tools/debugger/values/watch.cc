#include "tools/debugger/values/watch.h"

#include <functional>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/numbers.h"
#include "ir/status.h"
#include "runtime/checks/splice.h"
#include "runtime/commands/program.h"
#include "tools/debugger/values/rank_ids.h"
#include "tools/run/compiler.h"

namespace hilo::debug {
namespace {

using Tap = std::function<absl::Status(int64_t rank, std::span<const ArrayView>)>;

absl::StatusOr<std::vector<Literal>> RunWithTaps(const Executable& executable,
                                                 std::span<const Tap> taps, run::Options request,
                                                 const run::Arguments& arguments) {
  std::mutex mutex;
  HILO_RETURN_IF_ERROR(request.client.custom_calls.RegisterHostCall(
      kTapTarget, request.compile.platform, [&](const CustomCallArguments& call) {
        size_t number = 0;
        if (!absl::SimpleAtoi(ToAbsl(call.backend_config), &number) || number >= taps.size()) {
          return InvalidArgument("the target is reserved for hilo-debug");
        }
        const std::scoped_lock lock(mutex);
        std::span<const ArrayView> operands = call.operands;
        const int64_t rank = TakeRank(executable.mesh(), operands);
        return taps[number](rank, operands);
      }));
  return run::RunOnce(executable, arguments, request);
}

// Walks the commands of a program and the computations of the flat module side by side. What the
// compiler has moved to another loop or branch, or has made up, is not found, and is not watched.
class CommandTapper {
 public:
  CommandTapper(const FlatModule& flat, Watcher watcher)
      : flat_(flat), watcher_(watcher), trips_(flat.module().mesh().size()) {}

  std::span<const Tap> AddTaps(Program& program) {
    rank_ids_ = StoreRankIds(program, flat_.module().mesh());
    SpliceCommands(program.root, VisitorFor({flat_.module().entry()}));
    return taps_;
  }

 private:
  // The computation that a sequence of commands runs, and the loops around it.
  struct Scope {
    const Computation* computation;
    Int64s loops;  // Places in `trips_`.
  };

  SpliceVisitor VisitorFor(const Scope& scope) {
    return [this, scope](const Command& command) {
      if (command.As<WhileCommand>() || command.As<ConditionalCommand>()) {
        return EnterControlFlow(command, scope);
      }
      Splice splice = EnterChildren(command, VisitorFor(scope));
      splice.after = TapOutputs(command, scope);
      return splice;
    };
  }

  Command NewTap(Tap tap, std::vector<ShapedSlice> operands = {}) {
    taps_.push_back(std::move(tap));
    operands.insert(operands.begin(), rank_ids_.begin(), rank_ids_.end());
    return {CustomCallCommand{kTapTarget, StrCat(taps_.size() - 1), std::move(operands), {}, true},
            {},
            "tap"};
  }

  const Instruction* FindCaller(const Command& command, const Scope& scope) const {
    for (const std::shared_ptr<const Origin>& origin : command.origins) {
      const Instruction* caller = flat_.Find(*scope.computation, *origin);
      if (caller != nullptr &&
          caller->is(command.As<WhileCommand>() ? Opcode::kWhile : Opcode::kConditional) &&
          caller->called_computations().size() == command.children.size()) {
        return caller;
      }
    }
    return nullptr;
  }

  Splice EnterControlFlow(const Command& command, const Scope& scope) {
    const Instruction* caller = FindCaller(command, scope);
    if (caller == nullptr) return {};
    const int64_t loop = std::ssize(trips_[0]);
    Int64s loops = scope.loops;
    if (command.As<WhileCommand>()) loops.push_back(loop);
    Splice splice;
    for (size_t i = 0; i < command.children.size(); ++i) {
      splice.entered.push_back({i, VisitorFor({caller->called_computations()[i], loops})});
    }
    if (command.As<WhileCommand>()) {
      for (Int64s& own : trips_) own.push_back(0);
      splice.before = {NewTap([this, loop](int64_t rank, auto) { return SetTrip(rank, loop, 0); })};
      splice.entered.back().at_end = {NewTap([this, loop](int64_t rank, auto) {
        return SetTrip(rank, loop, trips_[rank][loop] + 1);
      })};
    }
    return splice;
  }

  absl::Status SetTrip(int64_t rank, int64_t loop, int64_t trip) {
    trips_[rank][loop] = trip;
    return absl::OkStatus();
  }

  std::vector<Command> TapOutputs(const Command& command, const Scope& scope) {
    Instructions outputs;
    std::vector<ShapedSlice> buffers;
    size_t written = 0;
    for (const auto& [slice, shape, access] : command.buffer_uses()) {
      if (access != Access::kWrite || written == command.equals.size()) continue;
      const std::shared_ptr<const Origin>& origin = command.equals[written++];
      Instruction* value = origin ? flat_.Find(*scope.computation, *origin) : nullptr;
      if (value != nullptr && !value->is(Opcode::kParameter) && !IsAsyncDone(value->opcode()) &&
          shape.is_array() && value->shape().type() == shape.type() &&
          value->shape().byte_size() == slice.size && seen_.insert(value).second) {
        outputs.push_back(value);
        buffers.push_back({slice, shape});
      }
    }
    std::vector<Command> taps;
    for (size_t i = 0; i < outputs.size(); ++i) {
      const auto show = [this, i, outputs, loops = scope.loops, name = command.name,
                         runs = Int64s(trips_.size())](int64_t rank,
                                                       std::span<const ArrayView> leaves) mutable {
        return watcher_(
            {outputs[i], rank, runs[rank]++, leaves, name, outputs, Select(trips_[rank], loops)});
      };
      taps.push_back(NewTap(show, {buffers[i]}));
    }
    return taps;
  }

  const FlatModule& flat_;
  const Watcher watcher_;
  std::vector<Tap> taps_;
  absl::flat_hash_set<const Instruction*> seen_;

  std::vector<Int64s> trips_;  // By rank, and then by loop.
  std::vector<ShapedSlice> rank_ids_;
};

}  // namespace

absl::StatusOr<Literal> WatchedValue::Copy() const {
  const Shape shape = instruction->shape().WithoutLayouts();
  std::vector<Literal> copies;
  for (const Shape& leaf : shape.Leaves()) {
    const std::span bytes(static_cast<const std::byte*>(leaves[copies.size()].data),
                          leaf.byte_size());
    HILO_ASSIGN_OR_RETURN(Literal copy,
                          leaf.is_array() ? Literal::FromBytes(leaf, bytes) : Literal::Token());
    copies.push_back(std::move(copy));
  }
  return Literal::FromLeaves(shape, copies);
}

absl::StatusOr<std::vector<Literal>> WatchCommands(const FlatModule& flat,
                                                   const Executable& executable,
                                                   const run::Options& request,
                                                   const run::Arguments& arguments,
                                                   Watcher watcher) {
  Program program = executable.program();
  CommandTapper tapper(flat, watcher);
  const std::span<const Tap> taps = tapper.AddTaps(program);
  return RunWithTaps(Executable(std::move(program)), taps, request, arguments);
}

absl::StatusOr<std::vector<Literal>> WatchInstructions(FlatModule& flat, InstructionSpan watched,
                                                       const run::Options& request,
                                                       const run::Arguments& arguments,
                                                       Watcher watcher) {
  std::vector<Tap> taps;
  for (Instruction* instruction : watched) {
    taps.push_back([watcher, instruction, runs = Int64s(arguments.size())](
                       int64_t rank, std::span<const ArrayView> leaves) mutable {
      return watcher({instruction, rank, runs[rank]++, leaves});
    });
  }
  HILO_ASSIGN_OR_RETURN(const Executable executable,
                        run::CompileFor(request, *flat.WithTaps(watched)));
  return RunWithTaps(executable, taps, request, arguments);
}

}  // namespace hilo::debug
