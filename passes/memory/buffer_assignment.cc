#include "passes/memory/buffer_assignment.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "ir/status.h"
#include "passes/memory/coalescing.h"
#include "passes/memory/dataflow.h"
#include "passes/memory/liveness.h"
#include "passes/memory/packing.h"

namespace hilo {
namespace {

using Allocation = BufferAssignment::Allocation;
using Slice = BufferAssignment::Slice;
using Move = Dataflow::Move;
using Value = Dataflow::Value;
using ValueId = Dataflow::ValueId;

// Far beyond any machine, and low enough that no offset overflows.
constexpr int64_t kMostBytes = int64_t{1} << 61;

class Assigner {
 public:
  Assigner(const Module& module, Dataflow flow)
      : module_(module),
        flow_(std::move(flow)),
        live_(ComputeLiveness(flow_)),
        buffer_of_(Coalesce(flow_, live_)) {}

  absl::StatusOr<BufferAssignment> Assign(int64_t alignment) && {
    for (int32_t step = 0; step < std::ssize(flow_.steps); ++step) OrderMoves(step);
    slices_.resize(flow_.values.size());
    slices_[Dataflow::kEmpty] = Slice();
    assignment_.allocations.emplace_back();
    AllocateParameters();
    AllocateResults();
    HILO_RETURN_IF_ERROR(PlaceTemporaries(alignment));
    assignment_.steps.reserve(flow_.steps.size());
    for (Dataflow::PointValues& step : flow_.steps) AddStep(step);
    AddLiveRanges();
    return std::move(assignment_);
  }

 private:
  // The moves of a step happen all at once. This drops those within one buffer, and orders the rest
  // so that no buffer is written before it is read. A cycle needs one spare buffer:
  //
  //   {b <- a, c <- b}   becomes   c <- b, b <- a
  //   {b <- a, a <- b}   becomes   spare <- a, a <- b, b <- spare
  void OrderMoves(int32_t step) {
    std::vector<Move>& ordered = flow_.steps[step].moves;
    std::erase_if(ordered,
                  [&](Move move) { return buffer_of_[move.source] == buffer_of_[move.target]; });
    if (ordered.size() < 2) return;
    std::vector<Move> moves = std::exchange(ordered, {});
    absl::flat_hash_map<ValueId, int32_t> readers;  // Of each buffer, among the pending moves.
    absl::flat_hash_map<ValueId, Move*> pending;    // By the buffer that each writes.
    for (Move& move : moves) {
      ++readers[buffer_of_[move.source]];
      pending[buffer_of_[move.target]] = &move;
    }
    // Writing a buffer may leave its source without readers, and so ready to be written in turn.
    const auto write_while_unread = [&](ValueId buffer) {
      while (readers[buffer] == 0 && pending.contains(buffer)) {
        ordered.push_back(*pending.extract(buffer).mapped());
        buffer = buffer_of_[ordered.back().source];
        --readers[buffer];
      }
    };
    for (const Move& move : moves) write_while_unread(buffer_of_[move.target]);
    for (Move& move : moves) {
      const bool is_in_cycle = pending.contains(buffer_of_[move.target]);
      if (!is_in_cycle) continue;
      const ValueId spare = AddSpareLike(move.target, step);
      const ValueId source = std::exchange(move.source, spare);
      ordered.push_back({source, spare});
      readers[spare] = 1;
      --readers[buffer_of_[source]];
      write_while_unread(buffer_of_[source]);
    }
  }

  // A value with a buffer of its own, which lives only during the moves of `step`.
  ValueId AddSpareLike(ValueId model, int32_t step) {
    const ValueId spare = static_cast<ValueId>(flow_.values.size());
    flow_.values.push_back(Value(flow_.values[model]));
    live_.push_back(LiveDuringMoves(flow_, step));
    buffer_of_.push_back(spare);
    return spare;
  }

  int32_t Allocate(Allocation allocation, ValueId value) {
    const int32_t index = static_cast<int32_t>(assignment_.allocations.size());
    if (value != Dataflow::kEmpty) slices_[buffer_of_[value]] = Slice{index, 0, allocation.size};
    assignment_.allocations.push_back(allocation);
    return index;
  }

  void AllocateParameters() {
    std::vector<int32_t> values_in_buffer(flow_.values.size());
    for (ValueId buffer : buffer_of_) ++values_in_buffer[buffer];
    int64_t leaf = 0;
    for (const Instruction* parameter : module_.entry()->parameters()) {
      for (const Shape& shape : parameter->shape().Leaves()) {
        const ValueId value = flow_.parameters[leaf];
        Allocate({Allocation::Kind::kParameter, shape.byte_size(), parameter, leaf++,
                  /*is_donated=*/values_in_buffer[buffer_of_[value]] > 1},
                 value);
      }
    }
  }

  void AllocateResults() {
    for (ValueId value : flow_.results) {
      const std::optional<Slice>& taken = slices_[buffer_of_[value]];
      const Allocation fresh = {Allocation::Kind::kResult, flow_.values[value].shape.byte_size(),
                                module_.entry()->root(), std::ssize(assignment_.results)};
      assignment_.results.push_back(value != Dataflow::kEmpty && taken ? taken->allocation
                                                                       : Allocate(fresh, value));
    }
  }

  // By buffer. Only coalescing may give a step's result the place of its operand, so what a step
  // reads stays until it has written: each interval is extended to the next tick that writes.
  std::vector<Intervals> LivesOfBuffers() const {
    std::vector<Intervals> live(flow_.values.size());
    for (size_t value = 0; value < live.size(); ++value) {
      for (Interval interval : live_[value]) {
        live[buffer_of_[value]].push_back({interval.first, interval.last | 1});
      }
    }
    return live;
  }

  // Packs them into the arena, and into the results and donated parameters while those are idle.
  absl::Status PlaceTemporaries(int64_t alignment) {
    std::vector<Intervals> live = LivesOfBuffers();
    std::vector<Block> blocks;
    std::vector<Block> hosts;
    std::vector<ValueId> block_buffers;
    std::vector<int32_t> host_allocations;
    int64_t total = 0;
    for (ValueId buffer = 0; buffer < std::ssize(live); ++buffer) {
      if (live[buffer].empty()) continue;
      Normalize(live[buffer]);
      Block block = {flow_.values[buffer].shape.byte_size(), std::move(live[buffer])};
      if ((total += block.size + alignment) > kMostBytes) {
        return ResourceExhausted("the arrays of module ", module_.name(),
                                 " are too large: together they pass 2^61 bytes");
      }
      if (!slices_[buffer]) {
        blocks.push_back(std::move(block));
        block_buffers.push_back(buffer);
      } else if (IsWritable(slices_[buffer]->allocation)) {
        hosts.push_back(std::move(block));
        host_allocations.push_back(slices_[buffer]->allocation);
      }
    }
    const Packing packing = Pack(blocks, hosts, alignment);
    assignment_.allocations[BufferAssignment::kArena].size = packing.arena_bytes;
    for (size_t i = 0; i < blocks.size(); ++i) {
      const auto [host, offset] = packing.spots[i];
      slices_[block_buffers[i]] = {
          host == Packing::kInArena ? BufferAssignment::kArena : host_allocations[host], offset,
          blocks[i].size};
    }
    return absl::OkStatus();
  }

  bool IsWritable(int32_t index) const {
    const Allocation& allocation = assignment_.allocations[index];
    return allocation.kind == Allocation::Kind::kResult || allocation.is_donated;
  }

  // A constant gets its allocation when a step first needs it.
  Slice SliceOf(ValueId id) {
    const Value& value = flow_.values[id];
    if (!slices_[buffer_of_[id]]) {
      HILO_CHECK(value.kind == Value::Kind::kConstant, value.instruction->name(), " has no buffer");
      Allocate(
          {Allocation::Kind::kConstant, value.shape.byte_size(), value.instruction, value.leaf},
          id);
    }
    return *slices_[buffer_of_[id]];
  }

  void AddStep(Dataflow::PointValues& from) {
    BufferAssignment::PointSlices step = {.point = from.point,
                                          .scratch = SliceOf(from.scratch),
                                          .is_forwarded = std::move(from.is_forwarded)};
    for (const Move& move : from.moves) {
      step.copies.push_back(
          {SliceOf(move.source), SliceOf(move.target), flow_.values[move.target].shape});
    }
    for (ValueId value : from.operands) step.operands.push_back(SliceOf(value));
    for (ValueId value : from.results) step.results.push_back(SliceOf(value));
    assignment_.steps.push_back(std::move(step));
  }

  void AddLiveRanges() {
    const int32_t last_step = static_cast<int32_t>(flow_.steps.size()) - 1;
    for (ValueId id = Dataflow::kEmpty + 1; id < std::ssize(flow_.values); ++id) {
      const Value& value = flow_.values[id];
      const std::optional<Slice>& slice = slices_[buffer_of_[id]];
      if (!slice) continue;
      const auto add = [&](int32_t first, int32_t last) {
        assignment_.live_ranges.push_back({value.instruction, value.shape, *slice, first, last});
      };
      if (value.kind != Value::Kind::kTemporary && !IsWritable(slice->allocation)) {
        add(0, last_step);
        continue;
      }
      for (const Interval& ticks : live_[id]) {
        add(ticks.first / kPhaseCount, ticks.last / kPhaseCount);
      }
    }
  }

  const Module& module_;
  Dataflow flow_;
  std::vector<Intervals> live_;
  std::vector<ValueId> buffer_of_;
  std::vector<std::optional<Slice>> slices_;  // By buffer.
  BufferAssignment assignment_;
};

}  // namespace

absl::StatusOr<BufferAssignment> AssignBuffers(const Module& module, const BufferOptions& options) {
  if (options.alignment < 1) return InvalidArgument("the alignment of buffers must be positive");
  HILO_ASSIGN_OR_RETURN(const std::vector<Point> timeline, Timeline(module));
  return Assigner(module, AnalyzeDataflow(module, timeline, options)).Assign(options.alignment);
}

}  // namespace hilo
