#include "passes/memory/dataflow.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"

namespace hilo {
namespace {

using ValueId = Dataflow::ValueId;
using Value = Dataflow::Value;
using PointValues = Dataflow::PointValues;
constexpr ValueId kEmpty = Dataflow::kEmpty;

// One visit to a computation.
struct Frame {
  LeafTable leaves;
  std::vector<LeafIds> arguments;
  int32_t region = 0;
  int32_t async = -1;
  absl::flat_hash_map<const Instruction*, int32_t> started;  // Into Dataflow::asyncs.

  // Of the loop or conditional that is running in this computation.
  int32_t caller_step = 0;
  int32_t caller_region = 0;
  ValueId first_inner_value = 0;
  std::vector<std::pair<int32_t, LeafIds>> branch_results;  // With the step that leaves each.
};

class DataflowBuilder {
 public:
  DataflowBuilder(const Module& module, const BufferOptions& options)
      : module_(module), options_(options) {
    flow_.values.push_back({.is_writable = false});
    replacement_.push_back(kEmpty);
    flow_.regions.emplace_back();
  }

  Dataflow Build(const std::vector<Point>& timeline) && {
    flow_.steps.reserve(timeline.size());
    for (const Point& point : timeline) {
      PointValues& step = flow_.steps.emplace_back(PointValues{.point = point});
      if (!frames_.empty()) {
        step.region = frames_.back().region;
        step.async = frames_.back().async;
      }
      switch (point.kind) {
        case Point::Kind::kInstruction: Visit(*point.instruction, step); break;
        case Point::Kind::kEnter: point.instruction ? Enter(step) : EnterEntry(); break;
        case Point::Kind::kLeave: Leave(step); break;
      }
    }
    for (PointValues& step : flow_.steps) {
      for (Dataflow::Move& move : step.moves) move.source = Resolve(move.source);
      for (ValueId& value : step.operands) value = Resolve(value);
      for (ValueId& value : step.results) value = Resolve(value);
    }
    return std::move(flow_);
  }

 private:
  int32_t now() const { return static_cast<int32_t>(flow_.steps.size()) - 1; }

  ValueId Add(Value value) {
    if (value.shape.byte_size() == 0) return kEmpty;
    flow_.values.push_back(std::move(value));
    return replacement_.emplace_back(static_cast<ValueId>(replacement_.size()));
  }

  ValueId AddTemporary(const Instruction& instruction, Shape shape, int32_t tick, int32_t region) {
    return Add({.shape = std::move(shape),
                .instruction = &instruction,
                .written_at = tick,
                .region = region});
  }

  // A carry that turns out not to change is replaced by its initial value.
  ValueId Resolve(ValueId value) {
    while (replacement_[value] != value) {
      value = replacement_[value] = replacement_[replacement_[value]];
    }
    return value;
  }

  void Visit(const Instruction& instruction, PointValues& step) {
    Frame& frame = frames_.back();
    if (instruction.is(Opcode::kParameter)) {
      frame.leaves[&instruction] = frame.arguments[instruction.parameter_number()];
    } else if (instruction.is(Opcode::kConstant)) {
      frame.leaves[&instruction] = ConstantLeaves(instruction);
    } else if (IsView(instruction)) {
      frame.leaves.AddView(instruction);
      if (instruction.is(Opcode::kAsyncUpdate) || instruction.is(Opcode::kAsyncDone)) {
        const int32_t async = frame.started.at(instruction.operand(0));
        frame.started[&instruction] = async;
        flow_.asyncs[async].in_flight.last = Tick(now(), kStepReads);
      }
    } else {
      Compute(instruction, step);
      frame.leaves[&instruction] = step.results;
    }
  }

  const LeafIds& ConstantLeaves(const Instruction& constant) {
    const auto [entry, is_new] = constants_.try_emplace(&constant);
    LeafIds& leaves = entry->second;
    if (!is_new) return leaves;
    for (Shape& shape : constant.shape().Leaves()) {
      leaves.push_back(Add({.kind = Value::Kind::kConstant,
                            .is_writable = false,
                            .shape = std::move(shape),
                            .instruction = &constant,
                            .leaf = std::ssize(leaves)}));
    }
    return leaves;
  }

  void Compute(const Instruction& instruction, PointValues& step) {
    const int32_t writes = Tick(now(), kStepWrites);
    step.operands = frames_.back().leaves.Concatenate(instruction.operands());
    for (Shape& shape : instruction.shape().Leaves()) {
      step.results.push_back(AddTemporary(instruction, std::move(shape), writes, step.region));
    }
    if (const int64_t bytes = options_.scratch_bytes ? options_.scratch_bytes(instruction) : 0) {
      step.scratch = AddTemporary(instruction, Shape(ElementType::kU8, {bytes}),
                                  Tick(now(), kMovesWrite), step.region);
    }
    step.is_overwritable = Overwritable(instruction, step);
    for (const Tie& tie : Ties(instruction)) {
      const ValueId result = step.results[tie.result];
      const ValueId own = AddTemporary(instruction, flow_.values[result].shape,
                                       Tick(now(), kMovesWrite), step.region);
      step.moves.push_back({std::exchange(step.operands[tie.operand], own), own});
      step.is_overwritable[tie.operand] = true;
      flow_.same_buffer.emplace_back(own, result);
    }
  }

  // Buffers are shared by size in bytes, so no result of that size may have another width.
  std::vector<bool> Overwritable(const Instruction& instruction, const PointValues& step) const {
    std::vector<bool> overwritable;
    if (options_.overwritable_operands && instruction.is(Opcode::kFusion)) {
      overwritable = options_.overwritable_operands(instruction);
    }
    overwritable.resize(step.operands.size());
    for (int64_t i = 0; i < std::ssize(overwritable); ++i) {
      if (!overwritable[i]) continue;
      const Shape& operand = instruction.operand(i)->shape();
      overwritable[i] = std::ranges::none_of(step.results, [&](ValueId value) {
        const Shape& result = flow_.values[value].shape;
        return result.byte_size() == operand.byte_size() &&
               result.element_count() != operand.element_count();
      });
    }
    return overwritable;
  }

  void EnterEntry() {
    const std::vector<bool> donated = DonatedLeaves(module_);
    std::vector<LeafIds> arguments;
    for (const Instruction* parameter : module_.entry()->parameters()) {
      LeafIds& leaves = arguments.emplace_back();
      for (Shape& shape : parameter->shape().Leaves()) {
        const int64_t leaf = std::ssize(flow_.parameters);
        leaves.push_back(Add({.kind = Value::Kind::kParameter,
                              .is_writable = donated[leaf],
                              .shape = std::move(shape),
                              .instruction = parameter,
                              .leaf = leaf,
                              .written_at = Tick(now(), kStepWrites)}));
        flow_.parameters.push_back(leaves.back());
      }
    }
    frames_.push_back({LeafTable(*module_.entry()), std::move(arguments)});
  }

  int32_t AddRegion(const Frame& caller, bool is_loop) {
    flow_.regions.push_back({.parent = caller.region,
                             .loop_depth = flow_.regions[caller.region].loop_depth + is_loop,
                             .is_loop = is_loop,
                             .caller_step = caller.caller_step,
                             .first_step = now()});
    return static_cast<int32_t>(flow_.regions.size()) - 1;
  }

  void Enter(PointValues& step) {
    const Point& point = step.point;
    const Instruction& instruction = *point.instruction;
    Frame& caller = frames_.back();
    Frame frame = {LeafTable(*point.computation),
                   caller.leaves.Arguments(instruction, point.callee), caller.region, caller.async};
    if (point.callee == 0) {
      caller.caller_step = now();
      caller.first_inner_value = static_cast<ValueId>(flow_.values.size());
      caller.branch_results.clear();
    }
    if (point.is(Opcode::kWhile)) {
      if (point.callee == 0) {
        caller.caller_region = AddRegion(caller, /*is_loop=*/true);
        for (Shape& shape : instruction.shape().Leaves()) {
          step.results.push_back(AddTemporary(instruction, std::move(shape),
                                              Tick(now(), kMovesWrite), caller.caller_region));
        }
      }
      frame.region = caller.caller_region;
      frame.arguments = {flow_.steps[caller.caller_step].results};
    } else if (point.is(Opcode::kConditional)) {
      if (point.callee == 0) step.operands = caller.leaves[instruction.operand(0)];
      frame.region = AddRegion(caller, /*is_loop=*/false);
    } else if (point.is(Opcode::kAsyncStart)) {
      frame.async = caller.started[&instruction] = static_cast<int32_t>(flow_.asyncs.size());
      flow_.asyncs.push_back({.parent = caller.async});
    }
    frames_.push_back(std::move(frame));
  }

  void Leave(PointValues& step) {
    const Point& point = step.point;
    LeafIds returned = std::move(frames_.back().leaves[point.computation->root()]);
    for (ValueId& value : returned) value = Resolve(value);
    frames_.pop_back();
    flow_.regions[step.region].last_step = now();
    if (!point.instruction) return LeaveEntry(step, returned);

    Frame& caller = frames_.back();
    if (point.is(Opcode::kWhile)) {
      if (point.callee == 1) return LeaveBody(step, returned);
      step.operands = returned;
    } else if (point.is(Opcode::kConditional)) {
      caller.branch_results.emplace_back(now(), std::move(returned));
      if (point.is_last_callee()) JoinBranches(*point.instruction);
    } else {
      caller.leaves[point.instruction] = returned;
      if (point.is(Opcode::kAsyncStart)) {
        flow_.asyncs[step.async].in_flight.first = Tick(now(), kStepReads);
      }
    }
  }

  // A carry is two values in one buffer: one from the loop's top, and one from the body's end,
  // which is also the loop's result.
  void LeaveBody(PointValues& step, const LeafIds& returned) {
    const Instruction& loop = *step.point.instruction;
    Frame& caller = frames_.back();
    PointValues& top = flow_.steps[caller.caller_step];
    const LeafIds& initial = caller.leaves[loop.operand(0)];
    LeafIds& results = caller.leaves[&loop];
    for (size_t i = 0; i < returned.size(); ++i) {
      const ValueId carry = top.results[i];
      top.is_forwarded.push_back(returned[i] == carry);
      if (returned[i] == carry) {
        results.push_back(replacement_[carry] = Resolve(initial[i]));
        continue;
      }
      const ValueId next =
          AddTemporary(loop, flow_.values[carry].shape, Tick(now(), kMovesWrite), caller.region);
      top.moves.push_back({initial[i], carry});
      step.moves.push_back({returned[i], next});
      flow_.same_buffer.emplace_back(carry, next);
      results.push_back(next);
    }
  }

  void JoinBranches(const Instruction& conditional) {
    Frame& caller = frames_.back();
    PointValues& top = flow_.steps[caller.caller_step];
    const std::vector<Shape> shapes = conditional.shape().Leaves();
    for (size_t i = 0; i < shapes.size(); ++i) {
      ValueId result = caller.branch_results[0].second[i];
      const bool is_forwarded = result < caller.first_inner_value &&
                                std::ranges::all_of(
                                    caller.branch_results,
                                    [&](const auto& branch) { return branch.second[i] == result; });
      for (size_t branch = 0; !is_forwarded && branch < caller.branch_results.size(); ++branch) {
        const auto& [end, returned] = caller.branch_results[branch];
        const ValueId target =
            AddTemporary(conditional, shapes[i], Tick(end, kMovesWrite), caller.region);
        flow_.steps[end].moves.push_back({returned[i], target});
        if (branch > 0) flow_.same_buffer.emplace_back(result, target);
        result = target;
      }
      top.is_forwarded.push_back(is_forwarded);
      top.results.push_back(result);
    }
    caller.leaves[&conditional] = top.results;
  }

  void LeaveEntry(PointValues& step, const LeafIds& returned) {
    const Instruction& root = *module_.entry()->root();
    std::vector<Shape> shapes = root.shape().Leaves();
    for (size_t i = 0; i < shapes.size(); ++i) {
      const ValueId result = AddTemporary(root, std::move(shapes[i]), Tick(now(), kMovesWrite), 0);
      flow_.results.push_back(result);
      if (result != kEmpty) step.moves.push_back({returned[i], result});
    }
    for (const Tie& tie : EntryTies(module_)) {
      flow_.same_buffer.emplace_back(flow_.parameters[tie.operand], flow_.results[tie.result]);
    }
  }

  const Module& module_;
  const BufferOptions& options_;
  Dataflow flow_;
  std::vector<Frame> frames_;
  std::vector<ValueId> replacement_;
  absl::flat_hash_map<const Instruction*, LeafIds> constants_;
};

}  // namespace

Dataflow AnalyzeDataflow(const Module& module, const std::vector<Point>& timeline,
                         const BufferOptions& options) {
  return DataflowBuilder(module, options).Build(timeline);
}

}  // namespace hilo
