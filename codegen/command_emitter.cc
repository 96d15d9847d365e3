#include "codegen/command_emitter.h"

#include <algorithm>
#include <memory>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/container/node_hash_map.h"
#include "codegen/independent_trips.h"
#include "ir/collective_groups.h"
#include "ir/fusion.h"
#include "ir/status.h"
#include "passes/expand/collectives.h"
#include "passes/memory/buffer_checker.h"
#include "passes/memory/leaves.h"
#include "passes/simplify/trip_count.h"

namespace hilo {
namespace {

using PointSlices = BufferAssignment::PointSlices;
using ShapedSlices = std::vector<ShapedSlice>;

constexpr int64_t kCpuAlignment = 64;
constexpr int64_t kGpuAlignment = 256;
constexpr size_t kPeakArraysKept = 16;
// Of the loops whose trips are tested for independence. Each test looks at all that is nested.
constexpr size_t kDeepestParallelLoop = 8;

ShapedSlice Shaped(const BufferAssignment::Slice& slice, Shape shape) {
  return {{slice.allocation, slice.offset, slice.size}, std::move(shape)};
}

ShapedSlices Shaped(const std::vector<BufferAssignment::Slice>& slices,
                    const std::vector<Shape>& shapes) {
  ShapedSlices shaped;
  for (size_t i = 0; i < slices.size(); ++i) shaped.push_back(Shaped(slices[i], shapes[i]));
  return shaped;
}

Instructions FusedRoots(const Instruction& fusion) {
  Instruction* root = fusion.called_computation()->root();
  return root->is(Opcode::kTuple) ? Instructions(root->operands().begin(), root->operands().end())
                                  : Instructions{root};
}

// Those of the roots first, and then the rest from the roots backwards.
Origins FusedOrigins(const Instruction& fusion) {
  Instructions fused = FusedRoots(fusion);
  const Instructions all = fusion.called_computation()->PostOrder();
  fused.insert(fused.end(), all.rbegin(), all.rend());
  Origins origins;
  absl::flat_hash_set<std::tuple<std::string, std::string, const Origin*>> seen;
  for (const Instruction* instruction : fused) {
    if (instruction->is(Opcode::kParameter) || instruction->is(Opcode::kTuple)) continue;
    for (std::shared_ptr<const Origin>& origin : instruction->origins()) {
      if (seen.emplace(origin->instruction, origin->computation, origin->caller.get()).second) {
        origins.push_back(std::move(origin));
      }
    }
  }
  return origins.empty() ? fusion.origins() : origins;
}

// A reshape is a view, so the array may have been computed in another shape than the user's.
std::shared_ptr<const Origin> EqualsInAnyShape(const Instruction& array) {
  std::shared_ptr<const Origin> equals = array.equals();
  for (const Use& use : array.uses()) {
    if (!equals && use.user->is(Opcode::kReshape)) equals = use.user->equals();
  }
  return equals;
}

// For each leaf of the result. A leaf of a tuple is the value of a get-tuple-element, if of any.
Origins LeafEquals(const Instruction& instruction) {
  Origins equals(instruction.shape().leaf_count());
  if (!instruction.shape().is_tuple()) equals[0] = EqualsInAnyShape(instruction);
  if (instruction.shape().nesting() == 1) {
    for (const Use& use : instruction.uses()) {
      if (!use.user->is(Opcode::kGetTupleElement)) continue;
      equals[use.user->tuple_index()] = EqualsInAnyShape(*use.user);
    }
  }
  if (!instruction.is(Opcode::kFusion)) return equals;
  const Instructions roots = FusedRoots(instruction);
  for (size_t i = 0; roots.size() == equals.size() && i < roots.size(); ++i) {
    if (std::shared_ptr<const Origin> exact = roots[i]->equals()) equals[i] = std::move(exact);
  }
  return equals;
}

template <typename Kind>
Command CommandFor(const Instruction& instruction, Kind kind) {
  return {.kind = std::move(kind), .name = instruction.name(), .origins = instruction.origins()};
}

class CommandEmitter {
 public:
  CommandEmitter(const Module& module, const CompileOptions& options, FusionCodeLookup code,
                 std::vector<Allocation>& allocations)
      : module_(module),
        mesh_(module.mesh(options.num_replicas)),
        optimizes_loops_(!IsGpu(options.platform) && options.run_hlo_passes &&
                         !options.KeepsLoops()),
        code_(code),
        allocations_(allocations) {}

  absl::StatusOr<Command> Emit(const BufferAssignment& assignment) && {
    open_.push_back({.name = module_.entry()->name()});
    for (const PointSlices& step : assignment.steps) {
      const Instruction* instruction = step.point.instruction;
      for (const BufferAssignment::Copy& copy : step.copies) {
        if (SetsFilledStack(step, copy)) continue;
        Command command = CommandFor(
            instruction ? *instruction : *module_.entry()->root(),
            CopyCommand{Shaped(copy.source, copy.shape), Shaped(copy.target, copy.shape)});
        command.equals = {nullptr};
        Append(std::move(command));
      }
      if (step.point.kind == Point::Kind::kInstruction) {
        HILO_RETURN_IF_ERROR(EmitInstruction(*instruction, step));
      } else if (instruction && !instruction->is(Opcode::kCall)) {
        step.point.kind == Point::Kind::kEnter ? Enter(step) : Leave(step);
      }
    }
    return std::move(open_.back());
  }

 private:
  void Append(Command command) { open_.back().children.push_back(std::move(command)); }

  void Close() {
    Command finished = std::move(open_.back());
    open_.pop_back();
    Append(std::move(finished));
  }

  void Enter(const PointSlices& step) {
    const Instruction& caller = *step.point.instruction;
    if (caller.is(Opcode::kAsyncStart)) {
      open_.push_back(CommandFor(caller, AsyncStartCommand{async_ids_[&caller] = async_count_++}));
    } else if (step.point.callee == 0 && caller.is(Opcode::kWhile)) {
      open_.push_back(CommandFor(caller, WhileCommand{.trip_count = TripCount(caller)}));
      open_loops_.push_back(&step);
    } else if (step.point.callee == 0) {
      const ShapedSlice selector = Shaped(step.operands[0], caller.operand(0)->shape());
      open_.push_back(CommandFor(caller, ConditionalCommand{selector}));
    }
    open_.push_back({.name = step.point.computation->name()});
  }

  void Leave(const PointSlices& step) {
    Close();
    if (step.point.is(Opcode::kWhile) && step.point.callee == 0) {
      std::get<WhileCommand>(open_.back().kind).predicate =
          Shaped(step.operands[0], Shape::Scalar(ElementType::kPred));
    }
    if (step.point.is(Opcode::kWhile) && step.point.is_last_callee()) FinishLoop();
    if (step.point.is_last_callee()) Close();
  }

  void FinishLoop() {
    const PointSlices& top = *open_loops_.back();
    open_loops_.pop_back();
    const Instruction& loop = *top.point.instruction;
    WhileCommand& header = std::get<WhileCommand>(open_.back().kind);
    if (!header.trip_count || open_loops_.size() >= kDeepestParallelLoop) return;
    header.independent_trips = FindIndependentTrips(
        CarriesOf(loop), Shaped(top.results, loop.shape().Leaves()), open_.back().children[1]);
  }

  const std::vector<Carry>& CarriesOf(const Instruction& loop) {
    const auto [entry, is_new] = carries_.try_emplace(&loop);
    if (is_new && optimizes_loops_) entry->second = ClassifyCarries(loop);
    return entry->second;
  }

  // A scan starts its outputs as zeros, and then writes all of them. Those zeros need not be made.
  bool IsFilledStack(const Instruction& loop, int64_t carry) {
    const std::vector<Carry>& carries = CarriesOf(loop);
    return !carries.empty() && carries[carry].is_filled;
  }

  bool SetsFilledStack(const PointSlices& step, const BufferAssignment::Copy& copy) {
    const Point& point = step.point;
    if (point.kind != Point::Kind::kEnter || !point.is(Opcode::kWhile)) return false;
    for (int64_t carry = 0; carry < std::ssize(step.results); ++carry) {
      if (step.results[carry] == copy.target) return IsFilledStack(*point.instruction, carry);
    }
    return false;
  }

  // Whether all that `value` is for is to be the first value of such stacks.
  bool OnlyStartsFilledStacks(const Instruction& value) {
    const auto all_uses = [](const Instruction& used, auto predicate) {
      return !used.is_root() && !used.uses().empty() && std::ranges::all_of(used.uses(), predicate);
    };
    return all_uses(value, [&](const Use& use) {
      if (use.user->is(Opcode::kGetTupleElement)) return OnlyStartsFilledStacks(*use.user);
      return use.user->is(Opcode::kTuple) && all_uses(*use.user, [&](const Use& start) {
               return start.user->is(Opcode::kWhile) && IsFilledStack(*start.user, use.index);
             });
    });
  }

  // With a trip count the condition does not run, which is right only if it does nothing else.
  static std::optional<int64_t> TripCount(const Instruction& loop) {
    for (const Instruction* instruction : loop.while_condition()->PostOrder()) {
      if (HasSideEffectWithin(*instruction)) return std::nullopt;
    }
    return KnownTripCount(loop);
  }

  absl::Status EmitInstruction(const Instruction& instruction, const PointSlices& step) {
    if (instruction.is(Opcode::kAsyncDone)) {
      const Instruction* start = instruction.operand(0);
      while (start->is(Opcode::kAsyncUpdate)) start = start->operand(0);
      Append(CommandFor(instruction, AsyncDoneCommand{async_ids_.at(start)}));
    }
    if (IsView(instruction) || instruction.is(Opcode::kParameter) ||
        instruction.is(Opcode::kConstant) || instruction.is(Opcode::kAfterAll)) {
      return absl::OkStatus();
    }
    const ShapedSlices operands = Shaped(step.operands, LeafShapes(instruction.operands()));
    const ShapedSlices results = Shaped(step.results, instruction.shape().Leaves());
    switch (instruction.opcode()) {
      case Opcode::kFusion:
        EmitFusion(instruction, operands, results, step.scratch);
        return absl::OkStatus();
      case Opcode::kCopy: EmitCopies(instruction, operands, results); return absl::OkStatus();
      case Opcode::kRngGetAndUpdateState: return EmitRngStateRead(instruction, results);
      case Opcode::kCustomCall:
        AppendWithValues(instruction,
                         CustomCallCommand{instruction.Get(attr::kCustomCallTarget),
                                           instruction.Get(attr::kBackendConfig), operands, results,
                                           instruction.HasSideEffect()});
        return absl::OkStatus();
      default: return EmitCollective(instruction, operands, results);
    }
  }

  template <typename Kind>
  void AppendWithValues(const Instruction& instruction, Kind kind) {
    Command command = CommandFor(instruction, std::move(kind));
    command.equals = LeafEquals(instruction);
    Append(std::move(command));
  }

  void EmitCopies(const Instruction& copy, const ShapedSlices& sources,
                  const ShapedSlices& targets) {
    const Origins equals = LeafEquals(copy);
    for (size_t i = 0; i < targets.size(); ++i) {
      if (targets[i].slice.size == 0) continue;
      Command command = CommandFor(copy, CopyCommand{sources[i], targets[i]});
      command.equals = {equals[i]};
      Append(std::move(command));
    }
  }

  absl::Status EmitRngStateRead(const Instruction& read, const ShapedSlices& results) {
    if (read.Get(attr::kDelta) != 0) {
      return Unimplemented(read.name(), ": this ", read.opcode(), " has not been expanded");
    }
    const BufferSlice state = {static_cast<int32_t>(allocations_.size()), 0,
                               Allocation::kRngStateBytes};
    allocations_.push_back(
        {.kind = Allocation::Kind::kRngState, .size = state.size, .name = read.name()});
    EmitCopies(read, {{state, read.shape()}}, results);
    return absl::OkStatus();
  }

  void EmitFusion(const Instruction& fusion, const ShapedSlices& operands,
                  const ShapedSlices& results, const BufferAssignment::Slice& scratch) {
    const FusionCode& code = code_(fusion);
    if (code.launches.empty() || OnlyStartsFilledStacks(fusion)) return;
    BufferUses uses;
    for (const ShapedSlice& operand : operands) uses.push_back(BufferUse::Read(operand));
    for (const ShapedSlice& result : results) uses.push_back(BufferUse::Write(result));
    if (scratch.size > 0) {
      uses.push_back(BufferUse::Scratch(Shaped(scratch, Shape(ElementType::kU8, {scratch.size}))));
    }
    Command command = {
        .name = fusion.name(), .origins = FusedOrigins(fusion), .equals = LeafEquals(fusion)};
    if (code.library_matmul) {
      MatmulCommand matmul = code.library_matmul->command;
      matmul.lhs.buffer = operands[code.library_matmul->lhs_operand];
      matmul.rhs.buffer = operands[code.library_matmul->rhs_operand];
      matmul.out = results[0];
      command.kind = std::move(matmul);
      open_.push_back(command);
      open_.push_back({.name = fusion.name()});
    }
    for (const Launch& launch : code.launches) {
      command.kind = KernelCommand{launch, uses};
      Append(command);
      // Only the last launch leaves the results whole.
      if (&launch != &code.launches.back()) {
        open_.back().children.back().equals.assign(results.size(), nullptr);
      }
    }
    if (code.library_matmul) {
      Close();
      Close();
    }
  }

  absl::Status EmitCollective(const Instruction& instruction, const ShapedSlices& operands,
                              const ShapedSlices& results) {
    CollectiveCommand collective = {
        .opcode = instruction.opcode(), .operands = operands, .results = results};
    if (!instruction.is(Opcode::kReplicaId) && !instruction.is(Opcode::kPartitionId)) {
      if (!IsBasicCollective(instruction)) {
        return Unimplemented(instruction.name(), ": this ", instruction.opcode(),
                             " is neither a kernel nor a command");
      }
      HILO_ASSIGN_OR_RETURN(collective.groups, instruction.is(Opcode::kCollectivePermute)
                                                   ? PermutePairs(instruction, mesh_)
                                                   : CollectiveGroups(instruction, mesh_));
      collective.reduction = BasicReduction(instruction).value_or(Opcode::kAdd);
    }
    AppendWithValues(instruction, std::move(collective));
    return absl::OkStatus();
  }

  const Module& module_;
  const Mesh mesh_;
  const bool optimizes_loops_;
  const FusionCodeLookup code_;
  std::vector<Allocation>& allocations_;
  std::vector<Command> open_;  // From the root to the sequence that is being filled.
  absl::flat_hash_map<const Instruction*, int32_t> async_ids_;
  int32_t async_count_ = 0;
  absl::node_hash_map<const Instruction*, std::vector<Carry>> carries_;  // By loop.
  std::vector<const PointSlices*> open_loops_;                           // Their first points.
};

std::vector<Allocation> RuntimeAllocations(const BufferAssignment& assignment) {
  using Kind = BufferAssignment::Allocation::Kind;
  // Taken once for each constant, as a tuple may have thousands.
  absl::flat_hash_map<const Instruction*, std::vector<Literal>> leaves_of;
  std::vector<Allocation> allocations;
  for (const BufferAssignment::Allocation& from : assignment.allocations) {
    Allocation& allocation = allocations.emplace_back(Allocation{
        .size = from.size, .name = from.instruction ? from.instruction->name() : "temporaries"});
    switch (from.kind) {
      case Kind::kParameter:
        allocation.kind = Allocation::Kind::kParameter;
        allocation.parameter_leaf = static_cast<int32_t>(from.leaf);
        allocation.donated = from.is_donated;
        break;
      case Kind::kConstant: {
        std::vector<Literal>& leaves = leaves_of[from.instruction];
        if (leaves.empty()) leaves = from.instruction->literal().Leaves();
        allocation.kind = Allocation::Kind::kConstant;
        allocation.constant = leaves[from.leaf];
        break;
      }
      case Kind::kResult: allocation.kind = Allocation::Kind::kResult; break;
      case Kind::kArena: allocation.kind = Allocation::Kind::kTemporary; break;
    }
  }
  return allocations;
}

std::vector<LiveArray> LargestAtPeak(const Module& module, const BufferAssignment& assignment) {
  std::vector<LiveArray> arrays;
  for (const BufferAssignment::LiveRange& range : assignment.LiveAt(assignment.PeakStep())) {
    if (arrays.size() == kPeakArraysKept) break;
    const Instruction& instruction = *range.instruction;
    const std::shared_ptr<const Origin> origin =
        instruction.is(Opcode::kFusion) ? FusedOrigins(instruction)[0] : instruction.origins()[0];
    const std::vector<SourceLocation> stack = CallStack(*origin, module.header().stack_frames);
    arrays.push_back({origin->instruction, range.shape, stack.empty() ? "" : stack[0].ToString()});
  }
  return arrays;
}

}  // namespace

absl::StatusOr<BufferAssignment> AssignProgramBuffers(const Module& optimized,
                                                      const CompileOptions& options,
                                                      FusionCodeLookup code) {
  const BufferOptions buffer_options = {
      .alignment = IsGpu(options.platform) ? kGpuAlignment : kCpuAlignment,
      .scratch_bytes =
          [&](const Instruction& instruction) {
            return instruction.is(Opcode::kFusion) ? code(instruction).scratch_bytes : 0;
          },
      // A later launch may read an operand after an earlier one has written a result.
      .overwritable_operands =
          [&](const Instruction& fusion) {
            return code(fusion).launches.size() == 1 && HasPlan(fusion)
                       ? PlanOf(fusion).overwritable_operands
                       : std::vector<bool>();
          }};
  HILO_ASSIGN_OR_RETURN(BufferAssignment assignment, AssignBuffers(optimized, buffer_options));
  HILO_RETURN_IF_ERROR(CheckBufferAssignment(optimized, assignment, buffer_options));
  return assignment;
}

absl::StatusOr<Program> EmitProgram(const Module& optimized, const CompileOptions& options,
                                    FusionCodeLookup code) {
  HILO_ASSIGN_OR_RETURN(const BufferAssignment assignment,
                        AssignProgramBuffers(optimized, options, code));
  Program program = {.options = options,
                     .results = assignment.results,
                     .peak = LargestAtPeak(optimized, assignment)};
  program.allocations = RuntimeAllocations(assignment);
  HILO_ASSIGN_OR_RETURN(
      program.root, CommandEmitter(optimized, options, code, program.allocations).Emit(assignment));
  return program;
}

}  // namespace hilo
